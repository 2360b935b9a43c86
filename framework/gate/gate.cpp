#include "framework/gate/gate.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

#include "framework/core/error.hpp"
#include "framework/core/version.hpp"
#include "framework/gate/consistency.hpp"
#include "framework/gate/first_failures.hpp"
#include "framework/gate/measurement.hpp"
#include "framework/gate/regression.hpp"

namespace attnparity {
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

std::string run_hash(const std::vector<GateCase>& cases, const std::vector<std::string>& backends,
                     const GateOptions& options) {
  std::string text =
      fmt::format("{}\n{} {}\n", fmt::join(backends, ","), options.require_all, options.baseline.has_value());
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

/// Adds one case after another to a report.
class Recorder {
 public:
  Recorder(const std::vector<GateCase>& cases, const OracleFactory& make_oracle, const GateOptions& options,
           Report& report)
      : make_oracle_(make_oracle),
        options_(options),
        report_(report),
        gate_(*report.gate),
        first_failures_(cases, options.shard, options.investigation.probed_failures, make_oracle) {}

  void run_case(const GateCase& item, const std::vector<Backend*>& backends) {
    gate_.cases.push_back(item.name);
    const auto oracle = item.unsupported ? nullptr : make_oracle_(problem_of(item));
    for (Backend* backend : backends) {
      const std::size_t earlier_objections = gate_.objections.size();
      Trial trial = oracle ? run(item, *backend, *oracle)
                           : Trial{{}, {unsupported_result(*backend, item.name, *item.unsupported)}};
      if (options_.baseline) compare_trial(*options_.baseline, trial, gate_);
      if (options_.require_all) object_to_unsupported(trial);

      const std::string replay = options_.replay_case ? options_.replay_case(item.name, backend->name()) : "";
      for (Objection& objection : std::span(gate_.objections).subspan(earlier_objections)) objection.replay = replay;
      for (Result& result : trial.results) {
        if (result.replay.empty()) result.replay = replay;
        report_.results.push_back(std::move(result));
      }
    }
  }

 private:
  Trial run(const GateCase& item, Backend& backend, Oracle& oracle) {
    Trial trial = run_trial(backend, oracle, {item.name});
    if (has_wrong_outputs(trial)) explain(item, backend, oracle, trial);
    const Consistency consistency = test_consistency(backend, oracle, {item.name}, trial);
    if (consistency.repeatable.has_value()) gate_.consistency.push_back(consistency);
    for (const Result& result : trial.results) {
      if (result.verdict != Verdict::pass) continue;
      const Tensor& tensor = *output_named(*trial.attempt.outputs, result.tensor);
      gate_.measurements.push_back(measure(result, tensor, stable_hash(item.definition).substr(0, 8)));
      if (!options_.baseline) continue;
      compare_result(*options_.baseline, gate_.measurements.back(), reordering_growth(tensor.dtype(), oracle), gate_);
    }
    return trial;
  }

  /// A pass gets no remark on what its inputs could not have shown: other cases of the suite are there for that.
  void explain(const GateCase& item, Backend& backend, Oracle& oracle, Trial& trial) {
    if (first_failures_.includes(backend, item)) {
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
  FirstFailures first_failures_;
};

Provenance provenance_of(const GateRecord& gate) {
  const bool names_shard = gate.shard.count > 1 && !gate.replay.empty();
  return {
      .version = std::string(version()),
      .title = gate_title(gate),
      .replay = gate.replay + (names_shard ? fmt::format(" --shard {}/{}", gate.shard.index, gate.shard.count) : "")};
}

}  // namespace

Report run_gate(const Suite& suite, const std::vector<Backend*>& backends, const OracleFactory& make_oracle,
                const GateOptions& options) {
  const std::vector<std::string> names = names_of(backends);
  const std::vector<GateCase> cases = select_cases(suite, options.case_patterns);
  const Shard& shard = options.shard;
  if (shard.index < 1 || shard.index > shard.count) {
    throw InputError(fmt::format("there is no shard {} of {}", shard.index, shard.count));
  }
  Report report;
  GateRecord& gate =
      report.gate.emplace(GateRecord{suite.name, run_hash(cases, names, options), options.replay, shard});
  Recorder recorder(cases, make_oracle, options, report);
  const Index total = ceil_div(std::ssize(cases) - (shard.index - 1), shard.count);
  for (Index done = 0; done < total; ++done) {
    const GateCase& item = cases[shard.index - 1 + done * shard.count];
    options.progress(item.name, done, total);
    recorder.run_case(item, backends);
  }
  if (options.baseline && options.case_patterns.empty() && shard.index == 1) {
    compare_suite(*options.baseline, suite, names, gate);
  }
  report.provenance = provenance_of(gate);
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

}  // namespace attnparity
