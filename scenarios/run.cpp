#include "scenarios/run.hpp"

#include <fmt/format.h>

#include "framework/core/error.hpp"
#include "framework/harness/comparison.hpp"
#include "framework/harness/findings.hpp"
#include "framework/harness/stack.hpp"

namespace attnparity {
namespace {

/// The audit asks the rule about every pair, however sparse the mask; this many take some seconds.
constexpr double max_audited_pairs = 0x1p30;

void audit(const Scenario& scenario, const Mask& mask, Report& report) {
  const double pairs =
      static_cast<double>(mask.distinct_batches()) * mask.distinct_heads() * mask.shape().q_len * mask.shape().kv_len;
  if (pairs > max_audited_pairs) {
    report.notes.push_back(fmt::format("The mask was not audited: it has {:.2g} pairs, and the audit stops at {:.2g}.",
                                       pairs, max_audited_pairs));
    return;
  }
  report.mask_audits.push_back({scenario.name, audit_mask(mask)});
}

std::map<std::string, Profile> profiles_by_name(const std::vector<Backend*>& backends) {
  std::map<std::string, Profile> profiles;
  for (const Backend* backend : backends) {
    if (profiles.emplace(backend->name(), backend->profile()).second) continue;
    throw InputError(fmt::format("backends must differ, got '{}' twice", backend->name()));
  }
  if (profiles.empty()) throw InputError("backends must name at least one backend");
  return profiles;
}

/// Every trial is diagnosed, and the first few failures of each backend are probed and shrunk.
auto examiner(const OracleFactory& make_oracle, const InvestigationOptions& options) {
  return [&, failures = std::map<const Backend*, Index>()](Backend& backend, Oracle& oracle, Trial& trial) mutable {
    if (has_wrong_outputs(trial) && failures[&backend]++ < options.probed_failures) {
      investigate(backend, oracle, make_oracle, trial, options);
    } else {
      diagnose_trial(backend, oracle, make_oracle, trial);
    }
  };
}

void run_once(const Comparison& comparison, Oracle& oracle, const Progress& progress, Report& report) {
  compare_isolated(comparison, oracle, 0, report, progress);
  progress("done", std::ssize(comparison.backends), std::ssize(comparison.backends));
}

}  // namespace

Report run_scenario(const Scenario& scenario, const std::vector<Backend*>& backends, const OracleFactory& make_oracle,
                    const RunOptions& options) {
  FindingContext context{.profiles = profiles_by_name(backends), .aligned = options.aligned};
  const Comparison comparison{scenario.name, backends, scenario.closeness, options.tolerances,
                              examiner(make_oracle, options.investigation)};
  const Problem pattern = problem_pattern(scenario);
  Report report;
  report.provenance.title = fmt::format("{}: {}", scenario.name, pattern.describe());
  report.provenance.seed = scenario.seed;
  if (scenario.mask) audit(scenario, *scenario.mask, report);

  if (scenario.layers > 1) {
    report.provenance.title += fmt::format(", {} layers", scenario.layers);
    const StackSpec spec{pattern, scenario.layers, Random(scenario.seed).stream("stack")};
    context.noise_mismatch_fractions = run_stack(spec, comparison, make_oracle, report, options.progress);
  } else {
    run_once(comparison, *make_oracle(make_problem(scenario)), options.progress, report);
  }
  report.findings = answer_questions(report, context);
  return report;
}

Report run_problem(const std::string& name, const Problem& problem, const std::vector<Backend*>& backends,
                   const OracleFactory& make_oracle, const RunOptions& options) {
  const FindingContext context{.profiles = profiles_by_name(backends), .aligned = options.aligned};
  Report report;
  report.provenance.title = fmt::format("{}: {}", name, problem.describe());
  run_once({name, backends, {}, options.tolerances, examiner(make_oracle, options.investigation)},
           *make_oracle(problem), options.progress, report);
  report.findings = answer_questions(report, context);
  return report;
}

}  // namespace attnparity
