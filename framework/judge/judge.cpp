#include "framework/judge/judge.hpp"

#include <fmt/format.h>

#include <ranges>

#include "framework/core/error.hpp"
#include "framework/judge/confirm.hpp"
#include "framework/judge/limits.hpp"
#include "framework/judge/output_tests.hpp"
#include "framework/judge/statistics.hpp"

namespace attnparity {
namespace {

void require_output(std::string_view name, const Tensor& tensor, const Dims& shape) {
  if (tensor.shape() != shape) {
    throw InputError(
        fmt::format("{} must have shape {}, got {}", name, format_dims(shape), format_dims(tensor.shape())));
  }
  if (!is_float(tensor.dtype())) {
    throw InputError(fmt::format("{} must have a floating-point dtype, got {}", name, dtype_name(tensor.dtype())));
  }
}

/// A result that was saved in a wider type than it was computed in has still been rounded to the narrower one.
FloatFormat coarser(DType a, DType b) {
  return std::max(float_format(a), float_format(b), [](const auto& x, const auto& y) { return x.epsilon < y.epsilon; });
}

void conclude(Result& result, Verdict verdict, std::string reason) {
  result.verdict = verdict;
  result.reason = std::move(reason);
}

/// NaN and infinity are classified before any budget is applied, and decide the verdict unless a test has failed.
/// `failure` is a test's, or empty.
void decide(Result& result, const ErrorSurvey& survey, const std::string& failure) {
  for (const TestOutcome& test : result.tests)
    result.stats.budget_used = std::max(result.stats.budget_used, test.budget_used);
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
    conclude(result, Verdict::inconclusive, "No row sees a key, so there is nothing to judge.");
  } else {
    conclude(result, Verdict::pass, "");
  }
}

void explain_non_finite(Result& result, const Evidence& evidence, Index element) {
  const Index row = element / evidence.dim();
  const Index channel = element % evidence.dim();
  std::vector<Index> index = evidence.row_index(row);
  const double got = evidence.out.at({index[0], index[1], index[2], channel});
  const Index kv_head = evidence.shape().kv_head(index[1]);
  const auto column = evidence.oracle.problem()
                          .v()
                          .sliced(0, index[0], index[0] + 1)
                          .sliced(1, kv_head, kv_head + 1)
                          .sliced(3, channel, channel + 1)
                          .values();
  if (evidence.expectation.rows[row].visible_keys == 0) {
    result.reason += " The first is in a row that sees no key.";
  } else if (!std::ranges::all_of(column, [](double v) { return std::isfinite(v); })) {
    result.reason += " V holds NaN or infinity at keys that the mask hides, and a weight of 0 does not remove it.";
  }
  index.push_back(channel);
  const double centre = evidence.centre(row)[channel];
  result.stats.worst = {index, got, centre, ulp(centre, evidence.format) / 2 + evidence.expectation.allowance[element]};
}

void judge_out(Result& result, const Evidence& evidence) {
  const ErrorSurvey survey =
      survey_errors(evidence.out, evidence.oracle.exact().out, evidence.expectation.rows, evidence.format, true);
  const OutputFindings findings = test_output(evidence);
  result.stats = survey.stats;
  result.stats.worst = findings.worst;
  result.stats.budget_histogram = findings.budget_histogram;
  result.stats.map = findings.map;
  result.tests = findings.tests;
  decide(result, survey, findings.failure);
  if (survey.stats.non_finite > 0) explain_non_finite(result, evidence, survey.first_non_finite);
  if (result.verdict != Verdict::pass) return;
  const Index live_rows = evidence.row_count() - survey.stats.empty_rows;
  if (findings.tested_rows < live_rows) {
    conclude(result, Verdict::inconclusive,
             fmt::format("The profile's roundings overflow in {} rows, which have no budget.",
                         live_rows - findings.tested_rows));
  } else if (!findings.vacuous_rows.empty()) {
    conclude(result, Verdict::inconclusive,
             fmt::format("In {} of {} rows, first {}, rounding could move the output by over a quarter of the largest "
                         "|V|, so a pass would mean little. Their logits are too large (a finite mask may hide all "
                         "their keys), or V is too small.",
                         findings.vacuous_rows.size(), live_rows,
                         format_dims(evidence.row_index(findings.vacuous_rows[0]))));
  }
}

void judge_lse(Result& result, const Evidence& evidence, const Tensor& lse) {
  const FloatFormat format = coarser(lse.dtype(), DType::fp32);
  const Expectation& expectation = evidence.expectation;
  const ErrorSurvey survey =
      survey_errors(lse.unsqueezed(3), *evidence.oracle.exact().lse, expectation.rows, format, false);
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
  Index worst = confirm(shares, 256, [&](std::span<const Index> rows) {
    const std::vector<RefinedRow> refined = evidence.oracle.refine(evidence.spec, rows);
    std::vector<double> refined_shares(rows.size());
    for (std::size_t i = 0; i < rows.size(); ++i) refined_shares[i] = share_with(rows[i], refined[i].lse_allowance);
    return refined_shares;
  });
  const double share = std::max(0.0, shares[worst]);
  result.stats = survey.stats;
  result.tests = {{"element", share}};
  decide(result, survey,
         share > 1 ? fmt::format("An LSE is off by {:.3g} times what rounding could explain.", share) : "");
  if (survey.stats.non_finite > 0) worst = survey.first_non_finite;
  if (survey.stats.non_finite + survey.stats.elements > 0) {
    result.stats.worst = {evidence.row_index(worst), got[worst], centre[worst], allowed[worst]};
  }
}

bool any_fails(const std::vector<Result>& results) {
  return std::ranges::count(results, Verdict::fail, &Result::verdict) > 0;
}

struct Reading {
  ScoreReplay replay;
  std::string_view description;
};

/// A profile says where a kernel may round, not that it must, nor in which order. The usual way comes first.
std::vector<Reading> readings(const Problem& problem, const Profile& profile) {
  constexpr Reading unrounded{ScoreReplay::none, "without any rounding of Q or the scores"};
  if (profile.scores == Profile::Scores::fp32 || !is_16_bit_float(problem.dtype())) return {unrounded};
  if (profile.scores == Profile::Scores::prescaled) {
    return {{ScoreReplay::query_log2, ""}, unrounded, {ScoreReplay::query, "with Q x scale rounded, without log2(e)"}};
  }
  return {{ScoreReplay::stepwise, ""},
          unrounded,
          {ScoreReplay::query_stepwise, "with Q scaled and rounded before its product with K"},
          {ScoreReplay::fused_product, "with q.k, its scale and the bias rounded in one step"}};
}

std::vector<Result> judge_forward(const Result& blank, Oracle& oracle, const BudgetSpec& spec, const Outputs& outputs,
                                  double alpha) {
  const DType dtype = oracle.problem().dtype();
  const Evidence evidence{.oracle = oracle,
                          .spec = spec,
                          .expectation = oracle.expectation(spec),
                          .out = outputs.out,
                          .input = float_format(dtype),
                          .format = coarser(outputs.out.dtype(), dtype),
                          .alpha = alpha};
  std::vector<Result> results(outputs.lse ? 2 : 1, blank);
  judge_out(results[0], evidence);
  if (!outputs.lse) return results;
  results[1].tensor = "lse";
  judge_lse(results[1], evidence, *outputs.lse);
  if (results[0].verdict == Verdict::inconclusive && results[1].verdict == Verdict::pass) {
    conclude(results[1], Verdict::inconclusive, results[0].reason);
  }
  return results;
}

}  // namespace

BudgetSpec budget_spec(const Problem& problem, const Profile& profile, const JudgeOptions& options) {
  if (!(options.alpha > 0 && options.alpha < 1)) {
    throw InputError(fmt::format("alpha must lie between 0 and 1, got {}", options.alpha));
  }
  return {profile, Limits(options.alpha, element_count(problem.shape().out_dims())).z(),
          readings(problem, profile)[0].replay};
}

std::vector<Result> judge(Oracle& oracle, const Profile& profile, const Outputs& outputs, const JudgeOptions& options) {
  const Problem& problem = oracle.problem();
  require_output("out", outputs.out, problem.shape().out_dims());
  if (outputs.lse) require_output("lse", *outputs.lse, problem.shape().lse_dims());
  Result blank;
  blank.profile = profile.name;
  blank.problem = problem.describe();
  if (problem.dtype() == DType::fp64) {
    conclude(blank, Verdict::unsupported,
             "fp64 inputs cannot be judged: the reference is no more precise than they are.");
    return {blank};
  }
  BudgetSpec spec = budget_spec(problem, profile, options);
  std::vector<Result> usual = judge_forward(blank, oracle, spec, outputs, options.alpha);
  if (!any_fails(usual) || usual[0].stats.non_finite > 0) return usual;
  for (const Reading& reading : readings(problem, profile) | std::views::drop(1)) {
    spec.replay = reading.replay;
    std::vector<Result> results = judge_forward(blank, oracle, spec, outputs, options.alpha);
    if (any_fails(results)) continue;
    results[0].remarks.push_back(fmt::format("It fits profile {} {}.", profile.name, reading.description));
    return results;
  }
  return usual;
}

}  // namespace attnparity
