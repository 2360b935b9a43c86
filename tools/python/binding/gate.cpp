#include "framework/gate/gate.hpp"

#include <fmt/format.h>
#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <set>

#include "framework/core/error.hpp"
#include "reference/reference.hpp"
#include "scenarios/suite.hpp"
#include "tools/python/binding/bindings.hpp"
#include "tools/python/binding/without_gil.hpp"
#include "tools/wiring/report_files.hpp"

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
  std::optional<std::string> unsupported(const Problem& /*problem*/) override { return std::nullopt; }

  // The results are copied, since the function may reuse their memory in its next call.

  Outputs run(const Problem& problem) override { return {call<Tensor>("forward", problem).clone()}; }

  Gradients backward(const Problem& /*problem*/, const Outputs& /*forward*/) override {
    const auto [dq, dk, dv] = call<std::array<Tensor, 3>>("backward");
    return {dq.clone(), dk.clone(), dv.clone()};
  }

 private:
  /// KeyboardInterrupt passes through. SystemExit must not, or a function could end the gate with status 0.
  template <class Value, class... Arguments>
  Value call(const char* method, const Arguments&... arguments) const {
    const nb::gil_scoped_acquire gil;
    try {
      return nb::cast<Value>(kernel_.attr(method)(nb::cast(arguments, nb::rv_policy::copy)...));
    } catch (const nb::python_error& error) {
      if (!error.matches(PyExc_Exception) && !error.matches(PyExc_SystemExit)) throw;
      const auto reason = nb::cast<std::string>(kernel_.attr("explain")(error.value()));
      if (error.matches(PyExc_NotImplementedError)) throw Unsupported(reason);
      throw BackendCrash(reason);
    }
  }

  nb::handle kernel_;
  std::string name_;
  std::string device_;
  Profile profile_;
};

/// The entries that the function `name` is held to: its own, or else those of the file's only backend.
Baseline entries_for(const std::string& name, const std::string& path, std::vector<std::string>& notes) {
  Baseline baseline = load_baseline(path);
  std::set<std::string> owners;
  for (const auto& entry : baseline) owners.insert(entry.second.backend);
  if (owners.contains(name)) return baseline;
  if (owners.size() != 1) {
    throw InputError(fmt::format("baseline {} has no entry for {}; add them with update_baseline=True", path, name));
  }
  notes.push_back(fmt::format("The baseline has only {}, so {} was held to those entries.", *owners.begin(), name));
  std::vector<Measurement> renamed;
  for (const auto& entry : baseline) renamed.emplace_back(entry.second).backend = name;
  baseline.clear();
  add_measurements(baseline, renamed);
  return baseline;
}

/// So that an update cannot accept a loss.
Baseline entries_before_update(const std::string& path) {
  require_writable(path);
  return std::filesystem::exists(path) ? load_baseline(path) : Baseline{};
}

std::string update_and_tell(const std::string& path, const Report& report) {
  if (without_gil([&] { return update_baseline(path, report); })) return fmt::format("Updated {}.", path);
  return fmt::format("{} was not updated, as something failed or nothing passed.", path);
}

Report gate(nb::handle kernel, nb::handle replay, const std::string& suite, const std::vector<std::string>& overrides,
            const std::string& profile, const std::vector<std::string>& cases, const std::optional<std::string>& shard,
            bool require_all, const std::optional<std::string>& baseline, bool updates_baseline) {
  PythonBackend backend(kernel, load_profile(profile));
  GateOptions options{.case_patterns = cases,
                      .shard = shard ? parse_shard(*shard) : Shard{},
                      .require_all = require_all,
                      .replay = nb::cast<std::string>(replay.attr("whole")(nb::none()))};
  options.replay_case = [&](const std::string& case_name, const std::string& /*backend*/) {
    const nb::gil_scoped_acquire gil;
    return nb::cast<std::string>(replay.attr("one_case")(case_name));
  };
  std::vector<std::string> notes;
  if (baseline) {
    options.updates_baseline = updates_baseline;
    options.baseline =
        updates_baseline ? entries_before_update(*baseline) : entries_for(backend.name(), *baseline, notes);
  }

  Report report = without_gil([&] { return run_gate(load_suite(suite, overrides), {&backend}, make_oracle, options); });
  report.provenance.replay = nb::cast<std::string>(replay.attr("whole")(shard));
  if (baseline && updates_baseline) notes.push_back(update_and_tell(*baseline, report));
  report.notes.insert(report.notes.end(), notes.begin(), notes.end());
  return report;
}

}  // namespace

void bind_gate(nb::module_& module) {
  module.def("gate", gate, "kernel"_a, "replay"_a, nb::kw_only(), "suite"_a, "overrides"_a, "profile"_a, "cases"_a,
             "shard"_a.none(), "require_all"_a, "baseline"_a.none(), "update_baseline"_a);
}

}  // namespace attnparity::python
