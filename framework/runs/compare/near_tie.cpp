#include "framework/runs/compare/near_tie.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <span>

#include "framework/base/core/error.hpp"
#include "framework/base/numeric/rounding.hpp"

namespace attnparity::inline runs {
namespace {

/// The nominal chance that rounding moves a margin by more than its noise.
constexpr double tie_alpha = 1e-3;
/// One margin gives one sample of the error per run, so the best candidates stand in for it: their logits have its
/// size, and so its rounding. This many give a standard deviation to 1 / sqrt(2 x 32) = 12% from one run.
constexpr Index most_rivals = 32;

/// The best finite candidates, but for the two in dispute, whose own errors must not excuse them.
std::vector<Index> rivals_of(const Divergence& flip, const std::vector<double>& exact) {
  std::vector<Index> rivals;
  for (Index token = 0; token < std::ssize(exact); ++token) {
    if (token != flip.token_a && token != flip.token_b && std::isfinite(exact[token])) rivals.push_back(token);
  }
  const Index kept = std::min(most_rivals, std::ssize(rivals));
  std::ranges::partial_sort(rivals, rivals.begin() + kept, std::greater{}, [&](Index token) { return exact[token]; });
  rivals.resize(kept);
  return rivals;
}

/// The variance of the rivals' errors about their mean: a shift of all logits moves no margin.
double error_variance(const Tensor& logits, const std::vector<double>& exact, std::span<const Index> rivals) {
  if (rivals.size() < 2) return 0;
  const auto count = static_cast<double>(rivals.size());
  const auto error = [&](Index token) { return logits.at({token}) - exact[token]; };
  double mean = 0;
  for (const Index token : rivals) mean += error(token) / count;
  double variance = 0;
  for (const Index token : rivals) variance += std::pow(error(token) - mean, 2) / (count - 1);
  return variance;
}

void require_step(const Divergence& flip, const StepLogits& logits) {
  const auto differs = [&](const Tensor& run) { return run.shape() != logits.exact.shape(); };
  if (logits.exact.rank() != 1 || logits.noisy.empty() || std::ranges::any_of(logits.noisy, differs) ||
      std::ranges::any_of(logits.passed, differs)) {
    throw InputError("a step needs exact and noisy logits, all of one shape [candidates]");
  }
  for (const Index token : {flip.token_a, flip.token_b}) {
    if (token >= 0 && token < logits.exact.size(0)) continue;
    throw InputError(fmt::format("a token must lie in [0, {}), got {}", logits.exact.size(0), token));
  }
}

}  // namespace

// A margin is the difference of two logits, so its variance is twice a logit's, and a normal error passes
// z = sqrt(2 ln(1 / alpha)) deviations with a chance below alpha. The best logits may lie in a coarser binade than
// their rivals, so their own last rounding is added in full: half an ULP each.
Divergence judge_flip(Divergence flip, const StepLogits& logits) {
  require_step(flip, logits);
  const std::vector<double> exact = logits.exact.values();
  const std::vector<Index> rivals = rivals_of(flip, exact);
  double variance = 0;
  for (const Tensor& run : logits.noisy) {
    variance += error_variance(run, exact, rivals) / static_cast<double>(logits.noisy.size());
  }
  for (const Tensor& run : logits.passed) variance = std::max(variance, error_variance(run, exact, rivals));

  const double a = exact[flip.token_a];
  const double b = exact[flip.token_b];
  const FloatFormat format = float_format(logits.noisy.front().dtype());
  flip.margin = a - b;
  flip.noise = std::sqrt(2 * std::log(1 / tie_alpha)) * std::sqrt(2 * variance) + (ulp(a, format) + ulp(b, format)) / 2;
  const double best = std::ranges::max(exact);
  flip.near_tie = std::isfinite(flip.noise) && best - a <= flip.noise && best - b <= flip.noise;
  return flip;
}

}  // namespace attnparity::inline runs
