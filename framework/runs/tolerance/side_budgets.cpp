#include "framework/runs/tolerance/side_budgets.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "framework/base/core/random.hpp"
#include "framework/judge/judge.hpp"
#include "framework/judge/readings.hpp"

namespace attnparity::inline runs {
namespace {

/// A budget lets every weight err by u of itself, which only one with a mantissa m of 1 can. Over seeds m is spread
/// evenly in its logarithm, and the root mean square of 1 / m is sqrt(3 / (8 ln 2)).
constexpr double typical_share_of_sigma = 0.736;

/// With no output to measure it in, truncation is allowed in full. A tolerance is a bet on real kernels, so tanh is
/// taken as it was measured, and not as far off as it is promised to be at most.
BudgetSpec tolerance_spec(const Problem& problem, Profile profile) {
  profile.tanh_error = profile.measured_tanh_error;
  BudgetSpec spec = budget_spec(problem, profile);
  spec.pools_every_row = true;
  spec.truncation.by_octave.fill(1);
  spec.replay.dequantised = ways_to_dequantise(problem, profile).back();
  return spec;
}

std::span<const double> row_of(const Tensor& tensor, Index row) {
  return {tensor.data<double>() + row * tensor.size(3), static_cast<std::size_t>(tensor.size(3))};
}

/// The likeliest way for an element to cancel to 0 is that each value moves in proportion to its weight. What that
/// leaves of the noise, it leaves of the slack.
void refine(RowBudget& budget, const RefinedRow& refined, double z) {
  budget.allowance = refined.allowance;
  budget.slack = refined.slack;
  for (std::size_t i = 0; i < refined.small_sigma.size(); ++i) {
    budget.small_sigma[i] = refined.small_sigma[i];
    budget.allowance[i] = std::max(budget.slack[i], budget.allowance[i] - z * refined.small_sigma[i]);
  }
  const std::vector<double>& unit_noise = refined.unit_noise.empty() ? refined.mass : refined.unit_noise;
  budget.slack_at_zero = infinity;
  for (std::size_t i = 0; i < budget.centre.size(); ++i) {
    double squares = 0;
    double squares_at_zero = 0;
    for (Index m = 0; m < RefinedRow::replicas; ++m) {
      const double noise = refined.noise[m * budget.centre.size() + i];
      const double at_zero = noise - unit_noise[m] * budget.centre[i];
      squares += noise * noise;
      squares_at_zero += at_zero * at_zero;
      budget.noise_at_zero = std::max(budget.noise_at_zero, std::abs(at_zero));
    }
    const double left = squares_at_zero < squares ? std::sqrt(squares_at_zero / squares) : 1;
    budget.slack_at_zero = std::min(budget.slack_at_zero, left * budget.slack[i]);
    // So few replicas scatter by a tenth, so they count only where they exceed what independent weights can give.
    const double sampled = std::sqrt(squares / RefinedRow::replicas);
    if (sampled > budget.sigma[i] / typical_share_of_sigma) budget.sigma[i] = sampled;
  }
}

/// The budgets of gradients allow for what the output's error does to delta = dO . O, and a tolerance may not see an
/// output. This one stands in: each row is moved along dO, one way or the other, by as many deviations of that error
/// as any row reaches in one call of 1,000.
Tensor stand_in_output(Oracle& oracle, const BudgetSpec& spec) {
  const Expectation& expectation = oracle.expectation(spec);
  const FloatFormat format = float_format(oracle.problem().dtype());
  const std::vector<double> dout = oracle.problem().dout().value().values();
  Tensor stand_in = expectation.centre.clone();
  double* out = stand_in.data<double>();
  const Index dim = stand_in.size(3);
  const Random ways(0);
  const double delta_deviations = std::sqrt(2 * std::log(1000 * static_cast<double>(expectation.rows.size())));
  for (Index row = 0; row < std::ssize(expectation.rows); ++row) {
    double variance = 0;
    double squares = 0;
    for (Index i = row * dim; i < (row + 1) * dim; ++i) {
      const double error =
          dout[i] * spread(out[i], expectation.sigma[i] * typical_share_of_sigma, expectation.slack[i], format);
      variance += error * error;
      squares += dout[i] * dout[i];
    }
    if (squares == 0) continue;
    const double step = (ways.below(row, 2) == 0 ? 1 : -1) * delta_deviations * std::sqrt(variance) / squares;
    for (Index i = row * dim; i < (row + 1) * dim; ++i) out[i] += step * dout[i];
  }
  return stand_in;
}

}  // namespace

SideBudgets::SideBudgets(const Tensor& exact, Budgets budgets, double z)
    : exact_(exact), budgets_(std::move(budgets)), z_(z) {}

std::span<const double> SideBudgets::exact_row(Index row) const { return row_of(exact_, row); }

RowBudget SideBudgets::streamed(Index row) const {
  const Index dim = exact_.size(3);
  const std::vector<double> zeros(dim);
  const Expectation* expected = expectation();
  RowBudget budget{row_of(expected != nullptr ? expected->centre : exact_, row), zeros, zeros, zeros, zeros};
  for (Index i = 0; i < dim && expected != nullptr; ++i) {
    budget.allowance[i] = expected->allowance[row * dim + i];
    budget.slack[i] = expected->slack[row * dim + i];
    budget.sigma[i] = expected->sigma[row * dim + i] * typical_share_of_sigma;
  }
  return budget;
}

std::vector<RowBudget> SideBudgets::refined(std::span<const Index> rows) const {
  std::vector<RowBudget> budgets;
  for (const Index row : rows) budgets.push_back(streamed(row));
  if (expectation() == nullptr) return budgets;
  const std::vector<RefinedRow> full = budgets_.refine(rows);
  for (std::size_t i = 0; i < rows.size(); ++i) refine(budgets[i], full[i], z_);
  return budgets;
}

SideBudgets output_budgets(Oracle& oracle, const std::optional<Profile>& profile) {
  if (!profile) return {oracle.exact().out, {}, 0};
  const BudgetSpec spec = tolerance_spec(oracle.problem(), *profile);
  const std::shared_ptr<const Expectation> borrowed(std::shared_ptr<void>(), &oracle.expectation(spec));
  const auto refine = [&oracle, spec](std::span<const Index> rows) { return oracle.refine(spec, rows); };
  return {oracle.exact().out, {borrowed, refine}, spec.z};
}

std::vector<SideBudgets> gradient_budgets(Oracle& oracle, const std::optional<Profile>& profile) {
  BudgetSpec spec;
  std::array<Budgets, 3> budgets;
  if (profile) {
    spec = tolerance_spec(oracle.problem(), *profile);
    budgets = oracle.gradient_budgets(spec, stand_in_output(oracle, spec));
  }
  std::vector<SideBudgets> sides;
  sides.reserve(budgets.size());
  for (const GradientTensor& gradient : gradient_tensors) {
    sides.emplace_back((oracle.exact_gradients().*gradient.tensor).value(), budgets[sides.size()], spec.z);
  }
  return sides;
}

}  // namespace attnparity::inline runs
