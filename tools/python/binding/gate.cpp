#include "framework/runs/gate/gate.hpp"

#include <fmt/format.h>
#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/set.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "framework/base/core/error.hpp"
#include "framework/base/core/words.hpp"
#include "framework/call/problem/edits.hpp"
#include "reference/reference.hpp"
#include "scenarios/suite.hpp"
#include "tools/python/binding/bindings.hpp"
#include "tools/python/binding/without_gil.hpp"
#include "tools/wiring/baseline_file.hpp"

namespace attnparity::python {
namespace {

namespace nb = nanobind;
using namespace nb::literals;

/// A `Kernel` of gating/kernel.py, which must outlive it. It is made with the GIL, and called without.
class PythonBackend final : public Backend {
 public:
  PythonBackend(nb::handle kernel, std::string name, Profile profile)
      : kernel_(kernel),
        name_(std::move(name)),
        device_(nb::cast<std::string>(kernel.attr("device_name")())),
        features_(nb::cast<Features>(kernel.attr("features"))),
        profile_(std::move(profile)) {}

  std::string name() const override { return name_; }
  std::string device() const override { return device_; }
  Profile profile() const override { return profile_; }

  Features features() const override { return features_; }
  std::optional<std::string> obstacle(const Problem& /*problem*/) override {
    if (!fatal_case_) return std::nullopt;
    return fmt::format("it was not run, as the crash in case '{}' left the device unusable", *fatal_case_);
  }

  // The results are copied, since the function may reuse their memory in its next call.

  Outputs run(const Problem& problem) override {
    const auto [out, lse] = call<std::pair<Tensor, std::optional<Tensor>>>("forward", problem);
    return {out.clone(), lse ? std::optional(lse->clone()) : std::nullopt};
  }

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
      const auto [is_refusal, reason] = nb::cast<std::pair<bool, std::string>>(kernel_.attr("explain")(error.value()));
      if (!nb::cast<bool>(kernel_.attr("device_works")())) fatal_case_ = case_;
      if (!fatal_case_ && is_refusal) throw Unsupported(reason);
      throw BackendCrash(reason);
    }
  }

  nb::handle kernel_;
  std::string name_;
  std::string device_;
  Features features_;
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

/// Lambdas share a name, and so do partials. The first in a baseline keeps it, and the others add their fingerprint.
std::string name_in(const BaselineFile& file, const std::string& name, const std::string& fingerprint, Report& part) {
  const Baseline baseline = file.load();
  std::string own = fmt::format("{}-{}", name, fingerprint);
  if (has_backend(baseline, own)) return own;
  const auto is_anothers = [&](const auto& item) {
    const Measurement& entry = item.second;
    return entry.backend == name && entry.source.starts_with("function ") && !entry.source.ends_with(fingerprint);
  };
  if (std::ranges::none_of(baseline, is_anothers)) return name;
  const std::string entries =
      fmt::format("the entries of another {0} in {1} (if that is this one, give name=\"{0}\")", name, file.path);
  if (!file.updates)
    throw InputError(fmt::format("baseline has only {}; add its own with {}", entries, file.how_to_update));
  part.asked.push_back({.kind = Asked::Kind::baseline, .name = entries, .excused = true});
  return own;
}

/// A write that fails must not lose the report.
void update(const BaselineFile& file, Report& report) {
  try {
    report.notes.push_back(without_gil([&] { return file.update(report); }));
  } catch (const InputError& error) {
    report.asked.push_back(
        {Asked::Kind::run, file.path, sentence(fmt::format("The baseline was not updated: {}", error.what()))});
  }
}

/// The function is judged on the call that it gets. A sum of its rounded dK or dV would be an error of ours.
Suite with_heads_repeated(Suite suite, bool& met_grouped_heads) {
  for (GateCase& item : suite.cases) {
    item.make_problem = [draw = item.make_problem, &met_grouped_heads] {
      const Problem drawn = draw();
      met_grouped_heads |= drawn.shape().kv_heads < drawn.shape().q_heads;
      return with_repeated_kv_heads(drawn);
    };
  }
  return suite;
}

Report gate(nb::handle kernel, nb::handle replay, const std::string& suite, const std::vector<std::string>& overrides,
            const std::string& profile, const std::vector<std::string>& cases, const std::optional<std::string>& shard,
            bool require_all, const std::optional<std::string>& baseline, bool updates_baseline) {
  const BaselineFile file{baseline.value_or(""), updates_baseline, "update_baseline=True"};
  const auto fingerprint = nb::cast<std::string>(kernel.attr("fingerprint"));
  auto name = nb::cast<std::string>(kernel.attr("name"));
  Report part;
  if (baseline && !fingerprint.empty()) name = name_in(file, name, fingerprint, part);
  PythonBackend backend(kernel, name, load_profile(profile));
  GateOptions options{.case_patterns = cases,
                      .shard = shard ? parse_shard(*shard) : Shard{},
                      .require_all = require_all,
                      .replay = nb::cast<std::string>(replay.attr("whole")(nb::none())),
                      .sources = {{name, fingerprint.empty() ? "function" : "function " + fingerprint}}};
  options.replay_case = [&](const std::string& case_name, const std::string& /*backend*/) {
    const nb::gil_scoped_acquire gil;
    return nb::cast<std::string>(replay.attr("one_case")(case_name));
  };
  options.progress = [&](std::string_view case_name, Index /*done*/, Index /*total*/) {
    backend.begin_case(case_name);
  };
  part.asked.push_back(asked_backend(name, "Declare the keywords that its cases need, or fit them with overrides=."));
  if (baseline) file.open({&backend}, {}, options, part);

  const bool takes_grouped_heads = nb::cast<bool>(kernel.attr("takes_grouped_heads"));
  bool repeated_heads = false;
  Report report = without_gil([&] {
    const Suite cases_as_drawn = load_suite(suite, overrides, cases);
    return run_gate(takes_grouped_heads ? cases_as_drawn : with_heads_repeated(cases_as_drawn, repeated_heads),
                    {&backend}, make_oracle, options);
  });
  report.provenance.replay = nb::cast<std::string>(replay.attr("whole")(shard));
  if (repeated_heads) {
    part.asked.push_back({.kind = Asked::Kind::setting,
                          .name = "grouped heads, which were repeated as it has no enable_gqa",
                          .remedy = "Declare enable_gqa to get K and V with fewer heads.",
                          .excused = true});
  }
  add_items_and_notes(part, report);
  if (const auto& culprit = backend.fatal_case()) report.notes.push_back(advice_on_lost_device(*culprit));
  if (updates_baseline) update(file, report);
  return report;
}

}  // namespace

void bind_gate(nb::module_& module) {
  module.def("gate", gate, "kernel"_a, "replay"_a, nb::kw_only(), "suite"_a, "overrides"_a, "profile"_a, "cases"_a,
             "shard"_a.none(), "require_all"_a, "baseline"_a.none(), "update_baseline"_a);
}

}  // namespace attnparity::python
