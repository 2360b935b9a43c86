#include "framework/judge/tensor_verdict.hpp"

#include <fmt/format.h>

#include "framework/judge/confirm.hpp"
#include "framework/judge/limits.hpp"
#include "framework/judge/output_tests.hpp"
#include "framework/judge/statistics.hpp"

namespace attnparity::inline judge {
namespace {

/// NaN and infinity are classified before any budget is applied, and decide the verdict unless a test has failed.
/// `failure` is a test's, or empty.
void decide(Result& result, const Evidence& evidence, const ErrorSurvey& survey, const std::string& failure) {
  for (const TestOutcome& test : result.tests) {
    result.stats.budget_used = std::max(result.stats.budget_used, test.budget_used);
  }
  if (survey.stats.non_finite > 0) {
    result.stats.budget_used = infinity;
    conclude(result, Verdict::fail,
             fmt::format("{} NaN or infinite where the reference is finite.",
                         survey.stats.non_finite == 1 ? "1 element is"
                                                      : fmt::format("{} elements are", survey.stats.non_finite)));
  } else if (!failure.empty()) {
    conclude(result, Verdict::fail, failure);
  } else if (survey.undefined > 0) {
    conclude(
        result, Verdict::inconclusive,
        fmt::format("Rows see NaN or infinity in the inputs, so {} elements have no reference.", survey.undefined));
  } else if (survey.stats.elements == 0) {
    const bool is_part = std::ranges::any_of(evidence.expectation.rows, &RowExpectation::left_out);
    conclude(result, Verdict::inconclusive,
             fmt::format("No row {}sees a key, so there is nothing to judge.", is_part ? "of those judged " : ""));
  } else {
    conclude(result, Verdict::pass, "");
  }
}

void explain_non_finite(Result& result, const Evidence& evidence, Index element) {
  const Index row = element / evidence.dim();
  const Index channel = element % evidence.dim();
  std::vector<Index> index = evidence.row_index(row);
  const double got = evidence.out.at({index[0], index[1], index[2], channel});
  if (evidence.expectation.rows[row].visible_keys == 0) result.reason += " The first is in a row that sees no key.";
  index.push_back(channel);
  const double centre = evidence.centre(row)[channel];
  result.stats.worst = {index, got, centre, ulp(centre, evidence.format) / 2 + evidence.expectation.allowance[element]};
}

}  // namespace

void conclude(Result& result, Verdict verdict, std::string reason) {
  result.verdict = verdict;
  result.reason = std::move(reason);
}

void judge_tensor(Result& result, const Evidence& evidence) {
  const ErrorSurvey survey =
      survey_errors(evidence.out, evidence.exact, evidence.expectation.rows, evidence.format, true);
  const OutputFindings findings = test_output(evidence);
  result.stats = survey.stats;
  result.stats.worst = findings.worst;
  result.stats.budget_histogram = findings.budget_histogram;
  result.stats.map = findings.map;
  result.tests = findings.tests;
  decide(result, evidence, survey, findings.failure);
  if (survey.stats.non_finite > 0) explain_non_finite(result, evidence, survey.first_non_finite);
  if (result.verdict != Verdict::pass) return;
  const Index live_rows = std::ranges::count_if(evidence.expectation.rows, &RowExpectation::visible_keys);
  if (findings.tested_rows < live_rows) {
    conclude(result, Verdict::inconclusive,
             fmt::format("The profile's roundings overflow in {} rows, which have no budget.",
                         live_rows - findings.tested_rows));
  } else if (!findings.vacuous_rows.empty() && result.tensor.role() == Role::parameter) {
    conclude(result, Verdict::inconclusive,
             "Rounding could move this gradient by over a quarter of its size, so a pass would mean little. The logits "
             "may be too large, or the tensor may lie at a kink, where kernels take either slope.");
  } else if (!findings.vacuous_rows.empty()) {
    conclude(
        result, Verdict::inconclusive,
        fmt::format("In {} of {} rows, first {}, rounding could move the result by over a quarter of {}, "
                    "so a pass would mean little. Their logits are too large (a finite mask may hide all "
                    "their keys), or the values are too small for their type.",
                    findings.vacuous_rows.size(), live_rows, format_dims(evidence.row_index(findings.vacuous_rows[0])),
                    result.tensor == Role::out ? "the largest |V|" : "the largest gradient"));
  }
}

void judge_lse(Result& result, const Evidence& evidence, const Tensor& lse, const Tensor& exact) {
  const FloatFormat format = coarser(lse.dtype(), DType::fp32);
  const Expectation& expectation = evidence.expectation;
  const ErrorSurvey survey = survey_errors(lse.unsqueezed(3), exact, expectation.rows, format, false);
  const std::vector<double> got = lse.values();
  const double* centre = expectation.lse_centre.data<double>();
  std::vector<double> allowed(got.size());
  const auto share_with = [&](Index row, double allowance) {
    const double room = rounding_room(got[row], centre[row], format);
    allowed[row] = room + allowance;
    return share_of(std::abs(got[row] - centre[row]) - room, allowance);
  };
  std::vector<double> shares(got.size(), -1);
  for (Index row = 0; row < evidence.row_count(); ++row) {
    if (expectation.rows[row].visible_keys == 0 || !std::isfinite(got[row] - centre[row])) continue;
    shares[row] = share_with(row, expectation.rows[row].lse_allowance);
  }
  Index worst = confirm(shares, evidence.batches(), [&](std::span<const Index> rows) {
    const std::vector<RefinedRow> refined = evidence.refine(rows);
    std::vector<double> refined_shares(rows.size());
    for (std::size_t i = 0; i < rows.size(); ++i) refined_shares[i] = share_with(rows[i], refined[i].lse_allowance);
    return refined_shares;
  });
  const double share = std::max(0.0, shares[worst]);
  result.stats = survey.stats;
  result.tests = {{"element", share}};
  decide(result, evidence, survey,
         share > 1 ? fmt::format("An LSE is off by {:.3g} times what rounding could explain.",
                                 std::abs(got[worst] - centre[worst]) / allowed[worst])
                   : "");
  if (survey.stats.non_finite > 0) worst = survey.first_non_finite;
  if (survey.stats.non_finite + survey.stats.elements > 0) {
    result.stats.worst = {evidence.row_index(worst), got[worst], centre[worst], allowed[worst]};
  }
}

}  // namespace attnparity::inline judge
