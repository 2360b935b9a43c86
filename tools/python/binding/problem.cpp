#include "framework/call/problem/problem.hpp"

#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include "framework/call/problem/edits.hpp"
#include "framework/call/score/fields.hpp"
#include "reference/reference.hpp"
#include "tools/python/binding/bindings.hpp"
#include "tools/python/binding/without_gil.hpp"

namespace attnparity::python {
namespace {

namespace nb = nanobind;
using namespace nb::literals;

using Term = std::variant<double, Tensor, ScoreMod>;
using Terms = std::map<std::string, Term>;

Problem make_problem(const Tensor& q, const Tensor& k, const Tensor& v, const std::optional<Mask>& mask,
                     const Terms& named) {
  ScoreTerms terms;
  for (const auto& [name, term] : named) {
    const auto field = std::ranges::find(score_fields(), name, &ScoreField::name);
    if (field == score_fields().end()) throw nb::key_error(name.c_str());
    std::visit([&]<class Value>(std::optional<Value> ScoreTerms::* member) { terms.*member = std::get<Value>(term); },
               field->member);
  }
  return without_gil([&] { return Problem(q, k, v, mask, terms); });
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
    const auto oracle = make_oracle(
        problem.with_inputs(problem.q().to(DType::fp64), problem.k().to(DType::fp64), problem.v().to(DType::fp64))
            .with_dout(dout));
    const Gradients& exact = oracle->exact_gradients();
    std::map<std::string, Tensor> gradients{{"q", exact.dq->to(problem.dtype())},
                                            {"k", exact.dk->to(problem.dtype())},
                                            {"v", exact.dv->to(problem.dtype())}};
    for (const auto& [name, shape] : shapes) gradients.emplace(name, oracle->exact_parameter_gradient(name, shape));
    return gradients;
  });
}

Dims mask_dims(const Tensor& q, const Tensor& k, const Tensor& v) {
  return attention_shape(q, k, v).mask_shape().dims();
}

}  // namespace

void bind_problem(nb::module_& module) {
  nb::class_<Problem>(module, "Problem")
      .def(nb::new_(&make_problem), "q"_a, "k"_a, "v"_a, "mask"_a.none(), "terms"_a)
      .def("with_dout", &Problem::with_dout, "dout"_a)
      .def("with_mask",
           [](const Problem& self, const Mask& mask) { return without_gil([&] { return with_mask(self, mask); }); })
      .def("with_inputs", &Problem::with_inputs, "q"_a, "k"_a, "v"_a)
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

  module.def("mask_shape", mask_dims, "q"_a, "k"_a, "v"_a);
  module.def("exact_gradients", exact_gradients, "problem"_a, "dout"_a, "shapes"_a);
  module.def("plain_terms", plain_terms);
}

}  // namespace attnparity::python
