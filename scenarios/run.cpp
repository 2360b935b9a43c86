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

}  // namespace

Report run_scenario(const Scenario& scenario, const std::vector<Backend*>& backends, const OracleFactory& make_oracle,
                    const RunOptions& options) {
  FindingContext context{.profiles = profiles_by_name(backends), .aligned = options.aligned};
  const Comparison comparison{scenario.name, backends, scenario.closeness, options.tolerances};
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
    compare_isolated(comparison, *make_oracle(make_problem(scenario)), 0, report, options.progress);
    options.progress("done", std::ssize(backends), std::ssize(backends));
  }
  report.findings = answer_questions(report, context);
  return report;
}

}  // namespace attnparity
