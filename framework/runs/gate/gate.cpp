#include "framework/runs/gate/gate.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "framework/base/core/error.hpp"
#include "framework/base/core/version.hpp"
#include "framework/runs/gate/common_sites.hpp"
#include "framework/runs/gate/consistency.hpp"
#include "framework/runs/gate/measurement.hpp"
#include "framework/runs/gate/regression.hpp"
#include "framework/runs/gate/witness.hpp"

namespace attnparity::inline runs {
namespace {

std::vector<std::string> names_of(const std::vector<Backend*>& backends) {
  if (backends.empty()) throw InputError("the gate needs at least one backend");
  std::vector<std::string> names;
  for (const Backend* backend : backends) {
    if (std::ranges::count(names, backend->name()) > 0) {
      throw InputError(fmt::format("backends must differ, got '{}' twice", backend->name()));
    }
    names.push_back(backend->name());
  }
  return names;
}

std::string run_hash(const std::vector<GateCase>& cases, const std::vector<Backend*>& backends,
                     const GateOptions& options) {
  std::string text = fmt::format("{} {}\n", options.require_all, options.baseline.has_value());
  for (const Backend* backend : backends) {
    text += fmt::format("{} {} {}\n", backend->name(), backend->device(), backend->profile().fingerprint());
  }
  if (options.baseline && !options.updates_baseline) {
    for (const auto& [key, entry] : *options.baseline) text += fmt::format("{} {}\n", entry.hash, entry.mean_abs);
  }
  for (const GateCase& item : cases) text += fmt::format("{} {}\n", item.name, item.definition);
  return stable_hash(text);
}

Problem problem_of(const GateCase& item) {
  try {
    return item.make_problem();
  } catch (const InputError& error) {
    throw InputError(fmt::format("case '{}': {}", item.name, error.what()));
  }
}

bool is_for(const Backend* backend, const GateCase& item) {
  return !item.only_with || backend->features().contains(*item.only_with);
}

/// Those that are for some backend. If none is, they all stay, to be reported as unsupported.
std::vector<GateCase> cases_for(const std::vector<Backend*>& backends, std::vector<GateCase> cases) {
  const auto is_for_none = [&](const GateCase& item) {
    return std::ranges::none_of(backends, [&](const Backend* backend) { return is_for(backend, item); });
  };
  if (!std::ranges::all_of(cases, is_for_none)) std::erase_if(cases, is_for_none);
  return cases;
}

/// Adds one case after another to a report.
class Recorder {
 public:
  Recorder(const OracleFactory& make_oracle, const GateOptions& options, Report& report)
      : make_oracle_(make_oracle), options_(options), report_(report), gate_(*report.gate) {}

  void run_case(const GateCase& item, const std::vector<Backend*>& backends) {
    gate_.cases.push_back(item.name);
    const auto oracle = item.unsupported ? nullptr : make_oracle_(problem_of(item));
    const bool is_for_any =
        std::ranges::any_of(backends, [&](const Backend* backend) { return is_for(backend, item); });
    for (Backend* backend : backends) {
      if (is_for_any && !is_for(backend, item)) continue;
      const std::size_t earlier_objections = gate_.objections.size();
      Trial trial = oracle ? run(item, *backend, *oracle)
                           : Trial{{}, {unsupported_result(*backend, item.name, *item.unsupported)}};
      if (options_.baseline) compare_trial(*options_.baseline, trial, gate_);
      if (options_.require_all) object_to_unsupported(trial);

      const std::string replay = options_.replay_case ? options_.replay_case(item.name, backend->name()) : "";
      for (Objection& objection : std::span(gate_.objections).subspan(earlier_objections)) objection.replay = replay;
      for (Result& result : trial.results) {
        if (result.replay.empty()) result.replay = replay;
        if (result.budget_is_blind) count_as_untested(result);
        report_.results.push_back(std::move(result));
      }
    }
    if (options_.baseline) compare_gone_backends(*options_.baseline, item.name, options_.gone_backends, gate_);
  }

 private:
  Trial run(const GateCase& item, Backend& backend, Oracle& oracle) {
    Trial trial = run_trial(backend, oracle, {item.name});
    if (has_wrong_outputs(trial)) explain(backend, oracle, trial);
    const Consistency consistency = test_consistency(backend, oracle, make_oracle_, {item.name}, trial);
    if (consistency.repeatable.has_value()) gate_.consistency.push_back(consistency);
    for (const Result& result : trial.results) {
      if (result.verdict == Verdict::pass || result.budget_is_blind) add_measurement(item, result, trial, oracle);
    }
    if (trial.results.front().verdict == Verdict::pass &&
        std::ranges::count(gate_.witnesses, backend.name(), &Witness::backend) == 0 &&
        could_show_basic_faults(oracle, make_oracle_, backend.profile())) {
      gate_.witnesses.push_back({item.name, backend.name()});
    }
    return trial;
  }

  void add_measurement(const GateCase& item, const Result& result, const Trial& trial, Oracle& oracle) {
    const Tensor& tensor = *find_tensor(*trial.attempt.outputs, result.tensor);
    Measurement& now =
        gate_.measurements.emplace_back(measure(result, tensor, stable_hash(item.definition).substr(0, 8)));
    if (options_.sources.contains(now.backend)) now.source = options_.sources.at(now.backend);
    if (options_.baseline) compare_result(*options_.baseline, now, reordering_growth(tensor.dtype(), oracle), gate_);
  }

  /// The backend took the case, so --require-all is met and a baseline still holds it to its error.
  static void count_as_untested(Result& result) {
    result.verdict = Verdict::unsupported;
    result.reason = "the budget of its profile would admit an output that ignores the scores";
    result.stats = {};
    result.tests = {};
  }

  /// A pass gets no remark on what its inputs could not have shown: other cases of the suite are there for that.
  void explain(Backend& backend, Oracle& oracle, Trial& trial) {
    if (failures_[&backend]++ < options_.investigation.probed_failures) {
      investigate(backend, oracle, make_oracle_, trial, options_.investigation);
    } else {
      diagnose_trial(backend, oracle, make_oracle_, trial);
    }
  }

  void object_to_unsupported(const Trial& trial) {
    for (const Result& result : trial.results) {
      if (result.verdict != Verdict::unsupported) continue;
      gate_.objections.push_back({result.case_name, result.backend, result.tensor,
                                  "Every case is required, and this one is unsupported: " + result.reason});
    }
  }

  const OracleFactory& make_oracle_;
  const GateOptions& options_;
  Report& report_;
  GateRecord& gate_;
  std::map<const Backend*, Index> failures_;
};

}  // namespace

Report run_gate(const Suite& suite, const std::vector<Backend*>& backends, const OracleFactory& make_oracle,
                const GateOptions& options) {
  std::vector<std::string> names = names_of(backends);
  names.insert(names.end(), options.gone_backends.begin(), options.gone_backends.end());
  const std::vector<GateCase> cases = cases_for(backends, select_cases(suite, options.case_patterns));
  const Shard& shard = options.shard;
  if (shard.index < 1 || shard.index > shard.count) {
    throw InputError(fmt::format("there is no shard {} of {}", shard.index, shard.count));
  }
  Report report;
  GateRecord& gate =
      report.gate.emplace(GateRecord{suite.name, run_hash(cases, backends, options), options.replay, shard});
  Recorder recorder(make_oracle, options, report);
  const Index total = ceil_div(std::ssize(cases) - (shard.index - 1), shard.count);
  for (Index done = 0; done < total; ++done) {
    const GateCase& item = cases[shard.index - 1 + done * shard.count];
    options.progress(item.name, done, total);
    recorder.run_case(item, backends);
  }
  for (Backend* backend : backends) apply_common_sites(*backend, cases, make_oracle, report.results);
  if (options.baseline && options.case_patterns.empty() && shard.index == 1) {
    compare_suite(*options.baseline, {suite.name, cases}, names, gate);
  }
  report.provenance = {.version = std::string(version()), .title = gate_title(gate), .replay = gate.replay};
  return report;
}

Result unsupported_result(const Backend& backend, const std::string& case_name, const std::string& reason) {
  Result result;
  result.case_name = case_name;
  result.backend = backend.name();
  result.device = backend.device();
  result.profile = backend.profile().name;
  result.verdict = Verdict::unsupported;
  result.reason = reason;
  return result;
}

}  // namespace attnparity::inline runs
