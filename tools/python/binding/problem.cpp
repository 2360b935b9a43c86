#include "framework/call/problem/problem.hpp"

#include <nanobind/stl/array.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include "framework/call/mask/expression.hpp"
#include "framework/call/mask/presets.hpp"
#include "framework/call/problem/edits.hpp"
#include "framework/call/score/fields.hpp"
#include "framework/call/storage/pages.hpp"
#include "framework/judge/drawn_mask.hpp"
#include "framework/judge/judge.hpp"
#include "reference/reference.hpp"
#include "tools/python/binding/bindings.hpp"
#include "tools/python/binding/without_gil.hpp"

namespace attnparity::python {
namespace {

namespace nb = nanobind;
using namespace nb::literals;

using Term = std::variant<double, Tensor, ScoreMod>;
using Terms = std::map<std::string, Term>;

Resolved make_operands(const Tensor& q, const Tensor& k, const Tensor& v, const std::map<std::string, Tensor>& storage,
                       const std::string& dtype) {
  Operands operands{q, k, v, {}, parse_dtype(dtype)};
  for (const StorageField& field : storage_fields()) {
    if (const auto found = storage.find(std::string(field.name)); found != storage.end())
      operands.storage.*field.member = found->second;
  }
  return without_gil([&] { return resolve(operands); });
}

Problem make_problem(const Resolved& call, const std::optional<Mask>& mask, const Terms& named) {
  ScoreTerms terms;
  for (const auto& [name, term] : named) {
    const auto field = std::ranges::find(score_fields(), name, &ScoreField::name);
    if (field == score_fields().end()) throw nb::key_error(name.c_str());
    std::visit([&]<class Value>(std::optional<Value> ScoreTerms::* member) { terms.*member = std::get<Value>(term); },
               field->member);
  }
  return without_gil([&] { return Problem(call.operands, mask, terms); });
}

Terms terms_of(const Problem& problem) {
  Terms named;
  for (const ScoreField& field : score_fields()) {
    if (field.is_in(problem.terms()))
      std::visit([&](auto member) { named.emplace(field.name, *(problem.terms().*member)); }, field.member);
  }
  return named;
}

/// The axes of each term that is a tensor, and nothing for each that is a number.
std::map<std::string_view, std::optional<std::string_view>> plain_terms() {
  std::map<std::string_view, std::optional<std::string_view>> terms;
  for (const ScoreField& field : score_fields()) {
    if (field.as<ScoreField::Number>() != nullptr) terms.emplace(field.name, std::nullopt);
    if (field.as<ScoreField::Array>() != nullptr) terms.emplace(field.name, field.axes);
  }
  return terms;
}

Tensor exact_output(Oracle& oracle) {
  return without_gil([&] { return oracle.exact().out; });
}

/// Of q, k and v, and of the parameters in `shapes`, by name. `dout` is in fp64, and so are the latter; the first three
/// are rounded once.
std::map<std::string, Tensor> exact_gradients(const Problem& problem, const Tensor& dout,
                                              const std::map<std::string, Dims>& shapes) {
  return without_gil([&] {
    const auto oracle = make_oracle(with_dtype(problem.without_dout(), DType::fp64).with_dout(dout));
    const Gradients& exact = oracle->exact_gradients();
    std::map<std::string, Tensor> gradients{{"q", exact.dq->to(problem.dtype())},
                                            {"k", exact.dk->to(problem.dtype())},
                                            {"v", exact.dv->to(problem.dtype())}};
    for (const auto& [name, shape] : shapes) gradients.emplace(name, oracle->exact_parameter_gradient(name, shape));
    return gradients;
  });
}

/// What the kernel gets, by the names of `check`'s arguments.
std::map<std::string, std::variant<double, Tensor>> stored_of(const Problem& problem) {
  std::map<std::string, std::variant<double, Tensor>> named;
  for (const OperandField& field : operand_fields) named.emplace(field.name, problem.stored().*field.tensor);
  for (const StorageField& field : storage_fields()) {
    const std::optional<Tensor>& table = problem.stored().storage.*field.member;
    if (table) named.emplace(field.name, is_float(table->dtype()) ? table->to(DType::fp32) : *table);
  }
  if (problem.dout()) named.emplace("dout", stored_result(problem, Role::out, *problem.dout()));
  if (const std::optional<Dropout>& dropout = problem.dropout()) {
    named.emplace("dropout_p", dropout->p);
    if (dropout->kept) named.emplace("dropout_mask", *dropout->kept);
  }
  return named;
}

/// `name` is out, lse, dq, dk or dv; any other is like the output.
Role role_named(const std::string& name) {
  const Role role = TensorId(name).role();
  return role >= Role::parameter ? Role::out : role;
}

}  // namespace

void bind_problem(nb::module_& module) {
  nb::class_<Resolved>(module, "Operands")
      .def(nb::new_(&make_operands), "q"_a, "k"_a, "v"_a, "storage"_a, "dtype"_a)
      .def_prop_ro("mask_shape", [](const Resolved& self) { return self.shape.mask_shape().dims(); })
      .def_prop_ro("kv_heads", [](const Resolved& self) { return self.shape.kv_heads; })
      .def(
          "band",
          [](const Resolved& self, bool is_causal, const std::array<Index, 2>& window, const std::string& alignment) {
            return band_mask(self.shape.mask_shape(), is_causal, {window[0], window[1]}, parse_alignment(alignment));
          },
          "is_causal"_a, "window"_a, "alignment"_a)
      .def(
          "expression",
          [](const Resolved& self, const std::string& source, const std::map<std::string, Tensor>& tensors) {
            return without_gil([&] { return expression_mask(self.shape.mask_shape(), source, tensors); });
          },
          "source"_a, "tensors"_a);

  nb::class_<Problem>(module, "Problem")
      .def(nb::new_(&make_problem), "operands"_a, "mask"_a.none(), "terms"_a)
      .def(
          "with_dropout",
          [](const Problem& self, double p, const std::optional<Tensor>& kept) { return self.with_dropout({p, kept}); },
          "p"_a, "kept"_a.none())
      .def_prop_ro("dropout_seed",
                   [](const Problem& self) { return self.dropout() ? self.dropout()->seed : std::nullopt; })
      .def_prop_ro("dtype", [](const Problem& self) { return dtype_name(self.dtype()); })
      .def_prop_ro("default_profile", [](const Problem& self) { return default_profile(self).name; })
      .def_prop_ro("stored", stored_of)
      .def("live_pages", [](const Problem& self) { return live_pages(self.resolved()); })
      .def("read_kept_weights",
           [](const Problem& self, const nb::callable& output_for) {
             return read_kept_weights(self, [&](const Tensor& values) {
               return nb::cast<Tensor>(output_for(values.to(DType::fp32).broadcast_to(self.shape().v_dims())));
             });
           })
      .def("flaw_in_dropout_rate",
           [](const Problem& self) {
             return without_gil(
                 [&] { return flaw_in_rate(self, self.dropout().value().kept.value(), JudgeOptions{}.alpha); });
           })
      .def(
          "padded",
          [](const Problem& self, const std::string& name, const Tensor& stored) {
            return without_gil([&] { return padded_result(self, role_named(name), stored, name); });
          },
          "name"_a, "stored"_a)
      .def(
          "unpadded",
          [](const Problem& self, const std::string& name, const Tensor& result) {
            return without_gil([&] { return stored_result(self, role_named(name), result); });
          },
          "name"_a, "result"_a)
      .def("with_dout", &Problem::with_dout, "dout"_a)
      .def("with_mask",
           [](const Problem& self, const Mask& mask) { return without_gil([&] { return with_mask(self, mask); }); })
      .def_prop_ro("q", &Problem::q)
      .def_prop_ro("k", &Problem::k)
      .def_prop_ro("v", &Problem::v)
      .def_prop_ro("dout", &Problem::dout)
      .def_prop_ro("mask", &Problem::mask)
      .def_prop_ro("terms", terms_of);

  nb::class_<Oracle>(module, "Oracle")
      .def(nb::new_([](const Problem& problem) { return make_oracle(problem).release(); }), "problem"_a,
           nb::rv_policy::take_ownership)
      .def("exact", exact_output)
      .def("lse", [](Oracle& self) { return without_gil([&] { return self.exact().lse.value(); }); });

  module.def("exact_gradients", exact_gradients, "problem"_a, "dout"_a, "shapes"_a);
  module.def("plain_terms", plain_terms);
  module.def("storage_names", [] {
    std::vector<std::string_view> names;
    std::ranges::transform(storage_fields(), std::back_inserter(names), &StorageField::name);
    return names;
  });
}

}  // namespace attnparity::python
