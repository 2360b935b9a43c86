#include "framework/problem/problem.hpp"

#include <fmt/format.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "framework/core/error.hpp"
#include "framework/core/version.hpp"
#include "framework/harness/trial.hpp"
#include "framework/judge/judge.hpp"
#include "framework/report/report.hpp"
#include "reference/reference.hpp"
#include "tools/python/binding/bindings.hpp"
#include "tools/python/binding/without_gil.hpp"
#include "tools/wiring/backends.hpp"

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

Report judge_output(Oracle& oracle, const Tensor& out, const std::optional<Tensor>& lse, const std::string& profile) {
  Report report;
  report.provenance.version = version();
  report.results = without_gil([&] { return judge(oracle, load_profile(profile), {out, lse}); });
  return report;
}

Tensor run_backend(const std::string& name, const Problem& problem) {
  const Attempt call = without_gil([&] { return attempt(*make_backends({name}).front(), problem); });
  if (call.outputs) return call.outputs->out;
  if (call.verdict == Verdict::unsupported) {
    throw InputError(fmt::format("backend '{}' does not support this call: {}", name, call.reason));
  }
  throw BackendCrash(fmt::format("backend '{}' failed: {}", name, call.reason));
}

Dims mask_dims(const Tensor& q, const Tensor& k, const Tensor& v) {
  return attention_shape(q, k, v).mask_shape().dims();
}

}  // namespace

void bind_problem(nb::module_& module) {
  nb::class_<Problem>(module, "Problem")
      .def(nb::new_(&make_problem), "q"_a, "k"_a, "v"_a, nb::kw_only(), "mask"_a = nb::none(), "scale"_a = nb::none(),
           "softcap"_a = nb::none(), "alibi_slopes"_a = nb::none(), "bias"_a = nb::none(), "sinks"_a = nb::none())
      .def("describe", &Problem::describe);

  nb::class_<Oracle>(module, "Oracle")
      .def(nb::new_([](const Problem& problem) { return make_oracle(problem).release(); }), "problem"_a,
           nb::rv_policy::take_ownership)
      .def("exact", exact_output)
      .def("judge", judge_output, "out"_a, nb::kw_only(), "lse"_a = nb::none(), "profile"_a = "fused");

  module.def("mask_shape", mask_dims, "q"_a, "k"_a, "v"_a);
  module.def("run_backend", run_backend, "name"_a, "problem"_a);
}

}  // namespace attnparity::python
