#include "framework/explain/diagnosis/diagnosis.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "framework/explain/diagnosis/backward/gradients.hpp"
#include "framework/explain/diagnosis/best_effort.hpp"
#include "framework/explain/diagnosis/blind_spots.hpp"
#include "framework/explain/diagnosis/hypotheses.hpp"
#include "framework/explain/diagnosis/location.hpp"
#include "framework/explain/diagnosis/search.hpp"
#include "framework/explain/diagnosis/signatures.hpp"
#include "framework/explain/sites/sites.hpp"

namespace attnparity::inline explain {
namespace {

constexpr std::size_t most_causes = 3;

struct Finding {
  std::string_view id;
  Explanation explanation;
};

/// Adds the hypotheses of one kind that are confirmed, each ahead of those that it fits clearly better than.
void try_hypotheses(Search& search, Hypothesis::Kind kind, bool until_first, std::vector<Finding>& findings) {
  for (const Hypothesis& candidate : hypotheses()) {
    if (candidate.kind != kind || (until_first && !findings.empty())) continue;
    candidate.propose(search);
    const auto explanation = search.conclude();
    if (!explanation) continue;
    const auto worse = std::ranges::find_if(findings, [&](const Finding& other) {
      return search.clearly_better(explanation->misfit, other.explanation.misfit);
    });
    findings.insert(worse, {candidate.id, *explanation});
  }
}

/// Faults of tiling are dear to search for, and a large error is not both theirs and a formula's.
std::vector<Finding> explain(Search& search, const Symptoms& symptoms) {
  std::vector<Finding> findings;
  try_hypotheses(search, Hypothesis::Kind::formula, false, findings);
  if (findings.empty() || symptoms.faint())
    try_hypotheses(search, Hypothesis::Kind::tiling, !symptoms.faint(), findings);
  if (findings.empty()) {
    search.widen();
    try_hypotheses(search, Hypothesis::Kind::tiling, true, findings);
  }
  findings.resize(std::min(findings.size(), most_causes));
  return findings;
}

void remark_on_rivals(Result& result) {
  if (result.causes.size() < 2) return;
  std::vector<std::string> probes;
  probes.reserve(result.causes.size());
  for (const Cause& cause : result.causes)
    probes.push_back(fmt::format("for {}, {}", cause.id, hypothesis(cause.id).probe));
  result.remarks.push_back(
      {RemarkTag::rival_causes,
       fmt::format("Each of these causes fits. To tell them apart, try: {}.", fmt::join(probes, "; "))});
}

void remark_on_place(Result& result, const Failure& failure, const Symptoms& symptoms) {
  remark_unexplained(result, fmt::to_string(fmt::join(locate(failure, symptoms), " ")));
}

/// Names what the search finds, or says where the error lies. Returns the causes that explain the LSE too.
std::vector<Cause> search_for_causes(Result& result, const Failure& failure, const Symptoms& symptoms) {
  Search search(failure, symptoms);
  std::vector<Cause> of_lse;
  for (const auto& [id, explanation] : explain(search, symptoms)) {
    result.causes.push_back({std::string(id), explanation.text});
    if (explanation.covers_lse) of_lse.push_back(result.causes.back());
  }
  if (result.causes.empty()) {
    remark_on_place(result, failure, symptoms);
    if (const auto part = search.partial_explanation()) result.remarks.push_back({RemarkTag::partial_cause, *part});
  }
  return of_lse;
}

/// Returns the causes that explain the LSE too.
std::vector<Cause> diagnose_out(Result& result, const Failure& failure) {
  const std::optional<Cause> empty_rows = empty_row_cause(failure);
  if (empty_rows && rest_is_noise(failure, {})) {
    result.causes = {*empty_rows};
    return {};
  }
  const Symptoms symptoms = output_symptoms(failure);
  result.causes = blank_row_causes(failure, symptoms);
  std::vector<Cause> of_lse = result.causes.empty() ? search_for_causes(result, failure, symptoms) : result.causes;
  remark_on_rivals(result);
  if (empty_rows) result.remarks.push_back({RemarkTag::partial_cause, "Apart from that: " + empty_rows->text});
  return of_lse;
}

void diagnose_lse(Result& result, const Failure& failure, bool out_failed, std::vector<Cause> shared_causes) {
  result.causes = std::move(shared_causes);
  if (!result.causes.empty()) return;
  if (const auto cause = lse_cause(failure)) {
    result.causes = {*cause};
  } else if (out_failed) {
    remark_on_place(result, failure, lse_symptoms(failure));
  } else {
    search_for_causes(result, failure, lse_symptoms(failure));
    remark_on_rivals(result);
  }
}

void add_causes(const Failure& failure, std::vector<Result>& results, bool with_blind_spots) {
  const auto out = std::ranges::find(results, Role::out, &Result::tensor);
  const auto lse = std::ranges::find(results, Role::lse, &Result::tensor);
  const auto has = [&](auto result, Verdict verdict) { return result != results.end() && result->verdict == verdict; };
  std::vector<Cause> of_lse;
  if (has(out, Verdict::fail)) of_lse = diagnose_out(*out, failure);
  if (has(lse, Verdict::fail)) {
    diagnose_lse(*lse, failure, has(out, Verdict::fail), std::move(of_lse));
  } else if (has(out, Verdict::pass) && with_blind_spots) {
    if (const auto remark = blind_spots(failure.problem(), failure.evidence().expectation))
      out->remarks.push_back({RemarkTag::blind_spots, *remark});
  }
  diagnose_gradients(failure, results);
}

}  // namespace

void diagnose(Oracle& oracle, const OracleFactory& make_oracle, const Profile& profile, const Outputs& outputs,
              std::vector<Result>& results, const DiagnosisOptions& options) {
  const bool failed = std::ranges::count(results, Verdict::fail, &Result::verdict) > 0;
  const Failure failure{oracle, make_oracle, profile, outputs, options.judge};
  explain_or_remark(results, failed ? "No cause could be sought" : "What these inputs leave untested is not known",
                    [&] { add_causes(failure, results, options.blind_spots); });
  if (failed && options.rounding_sites)
    explain_or_remark(results, "No rounding site could be sought", [&] { name_rounding_sites(failure, results); });
}

}  // namespace attnparity::inline explain
