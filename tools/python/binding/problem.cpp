#include "framework/problem/problem.hpp"

#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/vector.h>

#include "reference/reference.hpp"
#include "tools/python/binding/bindings.hpp"
#include "tools/python/binding/without_gil.hpp"

namespace attnparity::python {
namespace {

namespace nb = nanobind;
using namespace nb::literals;

Problem make_problem(const Tensor& q, const Tensor& k, const Tensor& v, const std::optional<Mask>& mask,
                     std::optional<double> scale, std::optional<double> softcap,
                     const std::optional<Tensor>& alibi_slopes, const std::optional<Tensor>& bias,
                     const std::optional<Tensor>& sinks) {
  return without_gil([&] { return Problem(q, k, v, mask, {scale, softcap, alibi_slopes, bias, sinks}); });
}

Tensor exact_output(Oracle& oracle) {
  return without_gil([&] { return oracle.exact().out; });
}

/// `dout` is in fp64, like the exact output. The gradients are rounded once, to the inputs' dtype.
std::array<Tensor, 3> exact_gradients(const Problem& problem, const Tensor& dout) {
  return without_gil([&] {
    const Problem wide =
        problem.with_inputs(problem.q().to(DType::fp64), problem.k().to(DType::fp64), problem.v().to(DType::fp64));
    const auto [dq, dk, dv] = Gradients(make_oracle(wide.with_dout(dout))->exact_gradients());
    return std::array{dq->to(problem.dtype()), dk->to(problem.dtype()), dv->to(problem.dtype())};
  });
}

Dims mask_dims(const Tensor& q, const Tensor& k, const Tensor& v) {
  return attention_shape(q, k, v).mask_shape().dims();
}

}  // namespace

void bind_problem(nb::module_& module) {
  nb::class_<Problem>(module, "Problem")
      .def(nb::new_(&make_problem), "q"_a, "k"_a, "v"_a, nb::kw_only(), "mask"_a = nb::none(), "scale"_a = nb::none(),
           "softcap"_a = nb::none(), "alibi_slopes"_a = nb::none(), "bias"_a = nb::none(), "sinks"_a = nb::none())
      .def("with_dout", &Problem::with_dout, "dout"_a)
      .def_prop_ro("q", &Problem::q)
      .def_prop_ro("k", &Problem::k)
      .def_prop_ro("v", &Problem::v)
      .def_prop_ro("dout", &Problem::dout)
      .def_prop_ro("mask", &Problem::mask)
      .def_prop_ro("scale", &Problem::scale)
      .def_prop_ro("softcap", [](const Problem& self) { return self.terms().softcap; })
      .def_prop_ro("alibi_slopes", [](const Problem& self) { return self.terms().alibi_slopes; })
      .def_prop_ro("bias", [](const Problem& self) { return self.terms().bias; })
      .def_prop_ro("sinks", [](const Problem& self) { return self.terms().sinks; });

  nb::class_<Oracle>(module, "Oracle")
      .def(nb::new_([](const Problem& problem) { return make_oracle(problem).release(); }), "problem"_a,
           nb::rv_policy::take_ownership)
      .def("exact", exact_output);

  module.def("mask_shape", mask_dims, "q"_a, "k"_a, "v"_a);
  module.def("exact_gradients", exact_gradients, "problem"_a, "dout"_a);
}

}  // namespace attnparity::python
