#include <fmt/format.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

#include "framework/base/core/error.hpp"
#include "framework/base/core/version.hpp"
#include "framework/judge/trial.hpp"
#include "tools/python/binding/bindings.hpp"
#include "tools/python/binding/without_gil.hpp"
#include "tools/wiring/backends.hpp"
#include "tools/wiring/tolerance_reports.hpp"

namespace attnparity::python {
namespace {

namespace nb = nanobind;
using namespace nb::literals;

/// The forward pass of a built-in backend, with what its backward pass needs.
class BackendCall {
 public:
  BackendCall(const std::string& name, Problem problem) : problem_(std::move(problem)) {
    const Attempt call = without_gil([&] {
      backend_ = std::move(make_backends({name}).front());
      return attempt(*backend_, problem_);
    });
    if (call.verdict == Verdict::unsupported) refuse("this call", call.reason);
    if (!call.outputs) throw BackendCrash(fmt::format("backend '{}' failed: {}", name, call.reason));
    forward_ = *call.outputs;
  }

  const Tensor& out() const { return forward_.out; }

  std::map<std::string, Tensor> backward(const Tensor& dout) {
    try {
      const Gradients gradients = without_gil([&] { return backend_->backward(problem_.with_dout(dout), forward_); });
      return {{"q", gradients.dq.value()}, {"k", gradients.dk.value()}, {"v", gradients.dv.value()}};
    } catch (const Unsupported& refusal) {
      refuse("the gradients of this call", refusal.what());
    }
  }

 private:
  [[noreturn]] void refuse(std::string_view what, std::string_view reason) const {
    throw InputError(fmt::format("backend '{}' does not support {}: {}", backend_->name(), what, reason));
  }

  Problem problem_;
  std::unique_ptr<Backend> backend_;
  Outputs forward_;
};

Report tolerances(const Problem& problem, const std::vector<std::string>& backends,
                  const std::optional<std::string>& profile, bool try_faults, const nb::callable& progress) {
  ToleranceRequest request{.backends = backends, .try_faults = try_faults};
  request.progress = progress_through(progress);
  if (profile) request.profile = load_profile(*profile);
  Report report = without_gil([&] { return problem_tolerances(problem, request); });
  report.provenance.version = version();
  return report;
}

}  // namespace

void bind_backend(nb::module_& module) {
  nb::class_<BackendCall>(module, "BackendCall")
      .def(nb::init<const std::string&, Problem>(), "name"_a, "problem"_a)
      .def_prop_ro("out", &BackendCall::out, nb::rv_policy::copy)
      .def("backward", &BackendCall::backward, "dout"_a);

  module.def("backend_names", [] {
    std::vector<std::string> names;
    std::ranges::transform(backend_registry(), std::back_inserter(names), &BackendEntry::name);
    return names;
  });
  module.def("backend_device_and_profile", [](const std::string& name) {
    const auto backend = std::move(make_backends({name}).front());
    return std::vector{backend->device(), backend->profile().name};
  });
  module.def("tolerances", tolerances, "problem"_a, nb::kw_only(), "backends"_a, "profile"_a.none(), "try_faults"_a,
             "progress"_a);
}

}  // namespace attnparity::python
