#include "framework/judge/judge.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "framework/base/core/error.hpp"
#include "framework/judge/blind_budget.hpp"
#include "framework/judge/limits.hpp"
#include "framework/judge/non_finite.hpp"
#include "framework/judge/readings.hpp"
#include "framework/judge/row_sample.hpp"
#include "framework/judge/tensor_verdict.hpp"
#include "framework/judge/truncation.hpp"

namespace attnparity::inline judge {
namespace {

Index failures(const std::vector<Result>& results) {
  return std::ranges::count(results, Verdict::fail, &Result::verdict);
}

void require_outputs(const Problem& problem, const Outputs& outputs) {
  for_each_tensor(outputs, [&](const TensorId& id, const Tensor&) {
    if (problem.dout() || !id.is_gradient()) return;
    throw InputError(fmt::format("{} cannot be judged without dout, the gradient of the output", id));
  });
  if (const auto fault = malformed(outputs, problem)) throw InputError(*fault);
}

Result blank(const TensorId& tensor, const Problem& problem, const Profile& profile) {
  Result result;
  result.profile = profile.name;
  result.problem = problem.describe();
  result.tensor = tensor;
  return result;
}

bool admits_zero(const Expectation& expectation) {
  return std::ranges::equal(expectation.centre.values(), expectation.allowance,
                            [](double centre, double allowance) { return std::abs(centre) <= allowance; });
}

Remark remark_on_coarse_weights(const Expectation& expectation, DType weights) {
  double size2 = 0;
  double allowed2 = 0;
  double slack2 = 0;
  for (std::size_t i = 0; i < expectation.allowance.size(); ++i) {
    size2 += std::pow(expectation.centre.data<double>()[i], 2);
    allowed2 += std::pow(expectation.allowance[i], 2);
    slack2 += std::pow(expectation.slack[i], 2) + std::pow(expectation.sigma[i], 2);
  }
  const auto percent = [&](double square) { return size2 > 0 ? 100 * std::sqrt(square / size2) : 0; };
  return {
      RemarkTag::blind_spots,
      fmt::format("P in {} is coarse. This pass could not have shown an error of {:.0f}% of the output's size in a few "
                  "elements, or of {:.0f}% in all. Judge the same code on 16-bit inputs too.",
                  dtype_name(weights), percent(allowed2), percent(slack2))};
}

/// One backend's outputs, under one reading of its profile.
class Hearing {
 public:
  Hearing(Oracle& oracle, const Outputs& outputs, BudgetSpec spec, double alpha)
      : oracle_(oracle), problem_(oracle.problem()), outputs_(outputs), spec_(std::move(spec)), alpha_(alpha) {}

  std::vector<Result> forward() const {
    const Evidence evidence = output_evidence(oracle_, spec_, outputs_.out, alpha_);
    Result out = blank(Role::out, problem_, spec_.profile);
    judge_tensor(out, evidence);
    if (out.stats.non_finite > 0 && count_non_finite(problem_.v()) > 0) {
      out.reason += " V holds NaN or infinity; at keys that the mask hides, a weight of 0 does not remove it.";
    }
    if (out.verdict == Verdict::pass) doubt_budget(out, evidence);
    if (out.verdict == Verdict::pass && spec_.profile.has(Site::fp8_weights) && is_fp8(problem_.stored().v.dtype())) {
      out.remarks.push_back(remark_on_coarse_weights(evidence.expectation, problem_.stored().v.dtype()));
    }
    if (!outputs_.lse) return {out};
    Result lse = blank(Role::lse, problem_, spec_.profile);
    judge_lse(lse, evidence, *outputs_.lse, *oracle_.exact().lse);
    if (out.verdict == Verdict::inconclusive && lse.verdict == Verdict::pass) {
      conclude(lse, out.verdict, out.reason);
      lse.budget_is_blind = out.budget_is_blind;
    }
    return {out, lse};
  }

  void add_gradients(std::vector<Result>& results) const {
    const Gradients& got = outputs_.gradients;
    if (got.dq || got.dk || got.dv) {
      const std::array<Budgets, 3> budgets = oracle_.gradient_budgets(spec_, outputs_.out);
      for (const auto& [which, role, tensor, input] : gradient_tensors) {
        if (!(got.*tensor)) continue;
        results.push_back(gradient(role, *(got.*tensor), *(oracle_.exact_gradients().*tensor),
                                   budgets[static_cast<std::size_t>(which)]));
      }
    }
    for (const auto& [name, tensor] : got.parameters) results.push_back(parameter_gradient(name, tensor));
  }

 private:
  Result gradient(const TensorId& id, const Tensor& got, const Tensor& exact, const Budgets& budgets) const {
    Result result = blank(id, problem_, spec_.profile);
    judge_tensor(result, gradient_evidence(got, exact, budgets, problem_.dtype(), alpha_));
    if (result.verdict != Verdict::fail) return result;
    if (count_non_finite(*problem_.dout()) > 0) {
      conclude(result, Verdict::inconclusive, "dout holds NaN or infinity.");
    } else if (id != Role::dq && result.stats.non_finite == 0 && empty_rows_attend()) {
      conclude(result, Verdict::inconclusive,
               "Rows that see no key have both an output and a dout, so they add to this gradient by the kernel's "
               "own convention. Set dout to 0 in those rows.");
    }
    return result;
  }

  Result parameter_gradient(const std::string& name, const Tensor& got) const {
    const Budgets budgets = oracle_.parameter_budgets(spec_, outputs_.out, name, got.shape());
    const Tensor& centre = budgets.expectation->centre;
    const Tensor exact = spec_.replay.any() ? oracle_.exact_parameter_gradient(name, got.shape()) : centre;
    Result result =
        gradient(TensorId("d" + name), got.reshaped(centre.shape()), exact.reshaped(centre.shape()), budgets);
    if (result.verdict == Verdict::pass && admits_zero(*budgets.expectation)) {
      result.remarks.push_back(
          {RemarkTag::blind_spots,
           "Its terms cancel to less than their rounding, so 0 would pass too. Try another dout."});
    }
    std::vector<Index>& index = result.stats.worst.index;
    if (index.empty()) return result;
    Index offset = index[2] * centre.size(3) + index[3];
    index.resize(got.rank());
    for (int axis = got.rank() - 1; axis >= 0; offset /= got.size(axis--)) index[axis] = offset % got.size(axis);
    return result;
  }

  void doubt_budget(Result& out, const Evidence& evidence) const {
    const auto reason = blind_budget(evidence, out.stats.max_abs, [&] { return oracle_.without_scores(); });
    if (!reason) return;
    conclude(out, Verdict::inconclusive, *reason);
    out.budget_is_blind = true;
  }

  bool empty_rows_attend() const {
    const std::vector<RowExpectation>& rows = oracle_.expectation(spec_).rows;
    std::vector<double> values(problem_.shape().value_dim);
    const auto is_zero = [&](const Tensor& tensor, Index row) {
      read_row(tensor, row, values);
      return std::ranges::count(values, 0.0) == std::ssize(values);
    };
    for (Index row = 0; row < std::ssize(rows); ++row) {
      if (rows[row].visible_keys == 0 && !is_zero(outputs_.out, row) && !is_zero(*problem_.dout(), row)) return true;
    }
    return false;
  }

  Oracle& oracle_;
  const Problem& problem_;
  const Outputs& outputs_;
  BudgetSpec spec_;
  double alpha_;
};

std::vector<Result> best_hearing(Oracle& oracle, const Profile& profile, const Outputs& outputs,
                                 const JudgeOptions& options) {
  const Problem& problem = oracle.problem();
  BudgetSpec spec = budget_spec(problem, profile, options);
  if (problem.dtype() == DType::fp64) {
    Result result = blank(Role::out, problem, profile);
    conclude(result, Verdict::unsupported,
             "fp64 inputs cannot be judged: the reference is no more precise than they are.");
    return {result};
  }
  std::vector<Result> best = Hearing(oracle, outputs, spec, options.alpha).forward();
  if (best[0].verdict == Verdict::fail && !oracle.expectation(spec).running_mean.empty()) {
    spec.truncation = truncation_shown(oracle.expectation(spec), outputs.out, spec.z);
    if (spec.truncation != TruncationShares{}) best = Hearing(oracle, outputs, spec, options.alpha).forward();
    if (best[0].verdict == Verdict::pass) {
      best[0].remarks.push_back(
          {RemarkTag::reading,
           fmt::format("It fits profile {} only with fp32 sums that are cut towards 0, as on tensor "
                       "cores. For a kernel that has none, use the profile exact.",
                       profile.name)});
    }
  }
  Hearing(oracle, outputs, spec, options.alpha).add_gradients(best);
  if (failures(best) == 0 || best[0].stats.non_finite > 0) return best;
  for (const Replay& replay : other_readings(oracle, spec, outputs, best[0].verdict != Verdict::fail)) {
    spec.replay = replay;
    const Hearing other(oracle, outputs, spec, options.alpha);
    std::vector<Result> results = other.forward();
    if (results[0].verdict == Verdict::fail) continue;
    other.add_gradients(results);
    results[0].remarks.push_back(
        {RemarkTag::reading, fmt::format("It fits profile {} {}.", profile.name, describe(replay))});
    if (failures(results) < failures(best)) best = std::move(results);
    if (failures(best) == 0) break;
  }
  return best;
}

}  // namespace

bool has_failure(const std::vector<Result>& results) { return failures(results) > 0; }

BudgetSpec budget_spec(const Problem& problem, const Profile& profile, const JudgeOptions& options) {
  if (!(options.alpha > 0 && options.alpha < 1)) {
    throw InputError(fmt::format("alpha must lie between 0 and 1, got {}", options.alpha));
  }
  Index elements = element_count(problem.shape().out_dims());
  if (problem.dout()) elements += problem.q().numel() + problem.k().numel() + problem.v().numel();
  return {profile, Limits(options.alpha, elements).z(), usual_reading(problem, profile)};
}

std::vector<Result> judge_outputs(Oracle& oracle, const Profile& profile, const Outputs& outputs,
                                  const JudgeOptions& options) {
  const Problem& problem = oracle.problem();
  require_outputs(problem, outputs);
  const auto sample = options.sample_rows ? sample_rows(problem, outputs, *options.sample_rows) : std::nullopt;
  if (!sample) return best_hearing(oracle, profile, outputs, options);

  const Outputs by_query{outputs.out, outputs.lse, {.dq = outputs.gradients.dq}};
  std::vector<Result> results = best_hearing(*oracle.on_queries(sample->queries), profile, by_query, options);
  for (Result& result : results) std::ranges::copy(sample->remarks, std::back_inserter(result.remarks));
  for_each_tensor(outputs, [&](const TensorId& id, const Tensor& tensor) {
    if (find_tensor(by_query, id) != nullptr) return;
    judge_without_reference(results.emplace_back(blank(id, problem, profile)), tensor, problem);
  });
  return results;
}

}  // namespace attnparity::inline judge
