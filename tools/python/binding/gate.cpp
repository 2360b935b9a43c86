#include "framework/gate/gate.hpp"

#include <fmt/format.h>
#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "framework/core/error.hpp"
#include "reference/reference.hpp"
#include "scenarios/suite.hpp"
#include "tools/python/binding/bindings.hpp"
#include "tools/python/binding/without_gil.hpp"
#include "tools/wiring/baseline_file.hpp"

namespace attnparity::python {
namespace {

namespace nb = nanobind;
using namespace nb::literals;

/// A `_Kernel` of _core.pyi, which must outlive it. It is made with the GIL, and called without.
class PythonBackend final : public Backend {
 public:
  PythonBackend(nb::handle kernel, Profile profile)
      : kernel_(kernel),
        name_(nb::cast<std::string>(kernel.attr("name"))),
        device_(nb::cast<std::string>(kernel.attr("device_name")())),
        profile_(std::move(profile)) {}

  std::string name() const override { return name_; }
  std::string device() const override { return device_; }
  Profile profile() const override { return profile_; }

  std::optional<std::string> unsupported(const Problem& /*problem*/) override {
    if (!fatal_case_) return std::nullopt;
    return fmt::format("it was not run, as the crash in case '{}' left the device unusable", *fatal_case_);
  }

  // The results are copied, since the function may reuse their memory in its next call.

  Outputs run(const Problem& problem) override { return {call<Tensor>("forward", problem).clone()}; }

  Gradients backward(const Problem& /*problem*/, const Outputs& /*forward*/) override {
    const auto [dq, dk, dv] = call<std::array<Tensor, 3>>("backward");
    return {dq.clone(), dk.clone(), dv.clone()};
  }

  void begin_case(std::string_view name) { case_ = name; }
  /// The case after which the device failed every call, as a GPU does after an illegal or misaligned access.
  const std::optional<std::string>& fatal_case() const { return fatal_case_; }

 private:
  /// KeyboardInterrupt passes through. SystemExit must not, or a function could end the gate with status 0.
  template <class Value, class... Arguments>
  Value call(const char* method, const Arguments&... arguments) {
    const nb::gil_scoped_acquire gil;
    try {
      return nb::cast<Value>(kernel_.attr(method)(nb::cast(arguments, nb::rv_policy::copy)...));
    } catch (const nb::python_error& error) {
      if (!error.matches(PyExc_Exception) && !error.matches(PyExc_SystemExit)) throw;
      const auto reason = nb::cast<std::string>(kernel_.attr("explain")(error.value()));
      if (!nb::cast<bool>(kernel_.attr("device_works")())) fatal_case_ = case_;
      if (!fatal_case_ && error.matches(PyExc_NotImplementedError)) throw Unsupported(reason);
      throw BackendCrash(reason);
    }
  }

  nb::handle kernel_;
  std::string name_;
  std::string device_;
  Profile profile_;
  std::string case_;
  std::optional<std::string> fatal_case_;
};

std::string advice_on_lost_device(const std::string& case_name) {
  return fmt::format(
      "The crash in case '{}' left the device unusable in this process, so no later case was run. Start a new process, "
      "and replay that case, or choose others with case= or shard=.",
      case_name);
}

Report gate(nb::handle kernel, nb::handle replay, const std::string& suite, const std::vector<std::string>& overrides,
            const std::string& profile, const std::vector<std::string>& cases, const std::optional<std::string>& shard,
            bool require_all, const std::optional<std::string>& baseline, bool updates_baseline) {
  PythonBackend backend(kernel, load_profile(profile));
  GateOptions options{.case_patterns = cases,
                      .shard = shard ? parse_shard(*shard) : Shard{},
                      .require_all = require_all,
                      .replay = nb::cast<std::string>(replay.attr("whole")(nb::none())),
                      .updates_baseline = updates_baseline};
  options.replay_case = [&](const std::string& case_name, const std::string& /*backend*/) {
    const nb::gil_scoped_acquire gil;
    return nb::cast<std::string>(replay.attr("one_case")(case_name));
  };
  options.progress = [&](std::string_view case_name, Index /*done*/, Index /*total*/) {
    backend.begin_case(case_name);
  };
  const BaselineFile file{baseline.value_or(""), updates_baseline, "update_baseline=True"};
  std::vector<std::string> notes;
  if (baseline) options.baseline = file.open({&backend}, notes);

  Report report = without_gil([&] { return run_gate(load_suite(suite, overrides), {&backend}, make_oracle, options); });
  report.provenance.replay = nb::cast<std::string>(replay.attr("whole")(shard));
  if (const auto& culprit = backend.fatal_case()) notes.push_back(advice_on_lost_device(*culprit));
  if (updates_baseline) notes.push_back(without_gil([&] { return file.update(report); }));
  report.notes.insert(report.notes.end(), notes.begin(), notes.end());
  return report;
}

}  // namespace

void bind_gate(nb::module_& module) {
  module.def("gate", gate, "kernel"_a, "replay"_a, nb::kw_only(), "suite"_a, "overrides"_a, "profile"_a, "cases"_a,
             "shard"_a.none(), "require_all"_a, "baseline"_a.none(), "update_baseline"_a);
}

}  // namespace attnparity::python
