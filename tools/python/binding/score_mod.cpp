#include <nanobind/stl/array.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include "framework/call/expression/compile.hpp"
#include "framework/call/expression/score_evaluator.hpp"
#include "framework/call/score/score_mod.hpp"
#include "tools/python/binding/bindings.hpp"
#include "tools/python/binding/without_gil.hpp"

namespace attnparity::python {
namespace {

namespace nb = nanobind;
using namespace nb::literals;
using expression::Op;

/// In the order of Op: torch's name, where it has the operation.
constexpr auto op_names = std::to_array<std::string_view>({"constant",
                                                           "b",
                                                           "h",
                                                           "q_idx",
                                                           "kv_idx",
                                                           "score",
                                                           "convert",
                                                           "detach",
                                                           "abs",
                                                           "function",
                                                           "position",
                                                           "lookup",
                                                           "add",
                                                           "sub",
                                                           "mul",
                                                           "true_divide",
                                                           "floor_divide",
                                                           "remainder",
                                                           "pow",
                                                           "bitwise_left_shift",
                                                           "bitwise_right_shift",
                                                           "bitwise_and",
                                                           "bitwise_or",
                                                           "bitwise_xor",
                                                           "minimum",
                                                           "maximum",
                                                           "lt",
                                                           "le",
                                                           "eq",
                                                           "where"});
static_assert(op_names.size() == static_cast<std::size_t>(Op::select) + 1);

/// An operation, its dtype and its operands; then a constant, a table's name, or the first index of an argument.
using Step = std::tuple<std::string_view, std::string_view, std::vector<int>, std::variant<Index, double, std::string>>;

std::vector<Step> steps_of(const ScoreMod& mod) {
  const expression::Program& program = mod.plan().program;
  const auto& [b, h, q_idx, kv_idx] = mod.origin();
  std::vector<Step> steps;
  for (const expression::Step& step : program.steps) {
    const std::string_view name =
        step.op == Op::function ? step.function->name : op_names[static_cast<std::size_t>(step.op)];
    auto& detail = std::get<3>(steps.emplace_back(name, dtype_name(step.dtype), step.operands, Index{0}));
    if (step.op == Op::lookup) {
      detail = program.tables[step.table].name;
    } else if (step.op == Op::constant && is_float(step.dtype)) {
      detail = step.constant.real;
    } else if (step.op == Op::position || (step.operands.empty() && step.op != Op::score)) {
      detail = leaf_value(step, {b, h, q_idx, kv_idx}).integer;
    }
  }
  return steps;
}

ScoreMod make_score_mod(const std::array<Index, 4>& shape, const std::string& source,
                        const std::map<std::string, Tensor>& tensors) {
  return without_gil([&] { return ScoreMod({shape[0], shape[1], shape[2], shape[3]}, source, tensors); });
}

}  // namespace

void bind_score_mod(nb::module_& module) {
  nb::class_<ScoreMod>(module, "ScoreMod")
      .def(nb::new_(&make_score_mod), "shape"_a, "source"_a, "tensors"_a)
      .def_prop_ro("tensors", &ScoreMod::tensors, nb::rv_policy::copy)
      .def_prop_ro("steps", steps_of);
  module.def("reserved_names", [] { return expression::built_in_names(expression::Purpose::score); });
}

}  // namespace attnparity::python
