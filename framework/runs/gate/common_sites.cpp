#include "framework/runs/gate/common_sites.hpp"

#include <algorithm>
#include <set>

#include "framework/explain/diagnosis/best_effort.hpp"
#include "framework/explain/sites/sites.hpp"

namespace attnparity::inline runs {
namespace {

SiteCosts sites_of(const Result& result) {
  const auto remark = std::ranges::find(result.remarks, RemarkTag::looser_profile, &Remark::tag);
  return remark == result.remarks.end() ? SiteCosts{} : remark->figures;
}

/// Each with the most that it costs in a case.
SiteCosts common_sites(const Backend& backend, const std::vector<Result>& results) {
  SiteCosts sites;
  std::map<std::string, std::set<std::string>> cases;
  for (const Result& result : results) {
    if (result.backend != backend.name()) continue;
    for (const auto& [site, cost] : sites_of(result)) {
      sites[site] = std::max(sites[site], cost);
      cases[site].insert(result.case_name);
    }
  }
  std::erase_if(sites, [&](const auto& site) { return cases[site.first].size() < 2; });
  return sites;
}

}  // namespace

void apply_common_sites(const Runner& runner, const std::vector<GateCase>& cases, std::vector<Result>& results) {
  const Backend& backend = runner.backend;
  const SiteCosts sites = common_sites(backend, results);
  if (sites.empty()) return;
  auto first = results.begin();
  for (const GateCase& item : cases) {
    const auto is_its = [&](const Result& of) { return of.case_name == item.name && of.backend == backend.name(); };
    first = std::find_if(first, results.end(), is_its);  // The cases are in the order of their results.
    std::vector<Result> own(first, std::find_if_not(first, results.end(), is_its));
    if (!may_be_rounding(own) || std::ranges::any_of(own, [](const Result& of) { return !sites_of(of).empty(); }))
      continue;
    explain_or_remark(own, "The sites of other cases could not be tried", [&] {
      const CaseRun run = runner.run(item);
      const Trial& again = run.trial;
      // What failed must be what is excused: a race may not show twice.
      if (!again.attempt.outputs || !std::ranges::equal(own, again.results, {}, &Result::reason, &Result::reason))
        return;
      const Profile profile = backend.profile_for(run.oracle->problem());
      apply_rounding_sites({*run.oracle, runner.make_oracle, profile, *again.attempt.outputs, {}}, sites, own);
    });
    std::ranges::move(own, first);
  }
}

}  // namespace attnparity::inline runs
