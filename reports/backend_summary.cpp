#include "reports/backend_summary.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <tuple>

#include "reports/summary.hpp"
#include "reports/text.hpp"

namespace attnparity {
namespace {

BackendSummary summarise(const Group<Result>& results) {
  BackendSummary summary{.first = results.front()};
  for (const Result* result : results) {
    summary.ran += result->verdict != Verdict::unsupported ? 1 : 0;
    summary.passed += result->verdict == Verdict::pass ? 1 : 0;
    summary.failed += is_failure(*result) ? 1 : 0;
    if (!was_judged(*result)) continue;
    ++summary.judged;
    summary.max_abs = worse(summary.max_abs, result->stats.max_abs);
    summary.rel_l2 = worse(summary.rel_l2, result->stats.rel_l2);
    summary.max_row_ulp = worse(summary.max_row_ulp, result->stats.max_row_ulp);
    summary.budget_used = worse(summary.budget_used, result->stats.budget_used);
  }
  return summary;
}

}  // namespace

std::vector<BackendSummary> summarise_backends(const Report& report) {
  if (is_of_training(report)) return {};
  const auto key = [](const Result& result) {
    return std::tie(result.backend, result.device, result.profile, result.tensor);
  };
  std::vector<BackendSummary> summaries;
  for (const auto& group : group_by(those_of(report.results, std::not_fn(is_of_a_run)), key))
    summaries.push_back(summarise(group));
  std::ranges::stable_partition(summaries, [](const BackendSummary& summary) { return summary.failed > 0; });
  return summaries;
}

std::string passed_figure(const BackendSummary& summary) {
  return summary.ran > 0 ? fmt::format("{}/{}", summary.passed, summary.ran) : "not run";
}

std::string row_ulp_figure(const BackendSummary& summary) {
  return summary.first->tensor == Role::out ? short_number(summary.max_row_ulp) : "-";
}

}  // namespace attnparity
