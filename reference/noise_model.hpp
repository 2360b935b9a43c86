#pragma once

#include <algorithm>
#include <cmath>
#include <numbers>

#include "framework/call/problem/problem.hpp"
#include "framework/judge/expectation.hpp"

// The terms of the budget that the streamed and the refined versions share. docs/internals/method.md has the
// derivations. Notation: e is fp32's unit roundoff, u the input type's, p the weights, s the scores, o the output, n
// the keys seen.
namespace attnparity {

/// A profile, applied to one problem's dtype and head dim. The default rounds nothing.
struct NoiseModel {
  FloatFormat input = fp64_format;
  ScoreReplay replay = ScoreReplay::none;
  double z = 0;
  double dot_width = 0;        ///< The half-width of the error of q.k, over |q| |k|.
  double dot_truncation = 0;   ///< The most by which truncating tensor cores bias q.k, in such half-widths.
  double weight_roundoff = 0;  ///< u where P is rounded to 16 bits.
  bool weights_normalised = false;
  double exp_error = 0;
  double tanh_error = 0;
  double keys_per_step = 1;
  double partials_roundoff = 0;  ///< u where split-KV partials are stored in the input type.
  double operand_error = 0;      ///< The most by which TF32 changes an operand, relatively.
  Index gradient_block_queries = 0;
  Index gradient_block_keys = 0;

  bool operator==(const NoiseModel&) const = default;

  bool replays_scores() const { return replay != ScoreReplay::none; }
  bool scales_query() const {
    return replay == ScoreReplay::query_log2 || replay == ScoreReplay::query || replay == ScoreReplay::query_stepwise;
  }
  bool rounds_scores() const { return replay >= ScoreReplay::stepwise; }
  /// z standard deviations of a uniform error, in half-widths.
  double half_widths() const { return z / std::numbers::sqrt3; }
};

NoiseModel noise_model(const Problem& problem, const BudgetSpec& spec);

/// What the coherent terms need to know of a row.
struct RowScale {
  double keys;
  double log_magnitude;  ///< |lse| + |ln max p|, which bounds the LSE of a split that matters.
  double largest_value;
};

/// Sums over a row's keys, for one channel.
struct ValueSums {
  double magnitude;  ///< sum p |v|.
  double square;     ///< sum p^2 v^2.
  double reach;      ///< The range of the prefix sums of p v.
  double signs;      ///< |sum sign v|.

  /// Bounds the running accumulator: in key order, forwards or backwards, by the reach; in an order that the
  /// values do not decide, by two standard deviations more.
  double accumulator() const { return reach + 2 * std::sqrt(square); }
};

/// Errors of fp32 that can all have one sign, and are added in full.
inline double coherent_error(const NoiseModel& model, const RowScale& row, const ValueSums& sums) {
  constexpr double e = fp32_roundoff;
  // Eight roundings that touch every term once: P, its product, rescaling, the sum's merge, 1 / sum and its use.
  // TF32 changes both P and V.
  const double per_term = (8 * e + 2 * model.operand_error) * sums.magnitude;
  // A step truncates the accumulator by under 2e. It also cuts each product towards 0, by e / 2 of the accumulator
  // on average, so that only the excess of one sign remains. With a key a step, that loss is the softmax sum's.
  const double cut_terms = model.keys_per_step > 1 ? sums.signs : row.keys;
  const double accumulation = 2 * row.keys / model.keys_per_step + cut_terms / 2;
  // A split's weight is exp(lse_i - lse), from three rounded numbers.
  const double merging = 3 * row.log_magnitude;
  // GPUs flush subnormal weights, products and results.
  const double flushed = (row.keys + 1) * fp32_format.min_normal * std::max(1.0, row.largest_value);
  return per_term + e * (accumulation + merging) * sums.accumulator() + flushed;
}

/// The variance from partial outputs that are rounded to the input type before they are merged.
inline double partials_variance(const NoiseModel& model, const ValueSums& sums) {
  // The splits' outputs, weighted, add up to sum p |v| at most: z deviations need not reach past that worst case.
  const double size = std::min(sums.accumulator(), sums.magnitude / model.half_widths());
  const double width = model.partials_roundoff * (size + model.input.min_normal);
  return width * width / 3;
}

struct ElementTerms {
  double weights_variance;
  double weights_worst_case;
  double exp_variance;
  double other_variance;  ///< Logits and partials.
  double coherent;
};

struct ElementBudget {
  double allowance;
  double slack;
};

inline ElementBudget element_budget(const NoiseModel& model, const ElementTerms& terms) {
  const double rest = terms.exp_variance + terms.other_variance;
  const double random = std::min(model.z * std::sqrt(terms.weights_variance + rest),
                                 terms.weights_worst_case + model.z * std::sqrt(rest));
  // Pooled tests sample the rounding of P alone, so all else must fit in the slack. An exp error that is smaller
  // than that rounding hides its tails in the rounding's, and needs room only for a bias of its amplitude.
  const double exp_reach2 = 2 * model.exp_error <= model.weight_roundoff ? 2 : model.z * model.z;
  const double biased = std::sqrt(exp_reach2 * terms.exp_variance + model.z * model.z * terms.other_variance);
  return {random + terms.coherent, biased + terms.coherent};
}

/// How many half-widths the logits may move the LSE by. A bias common to all keys cancels in the output, not here.
inline double lse_logit_reach(const NoiseModel& model) { return model.half_widths() + model.dot_truncation; }

/// The LSE's error, but for the logits' part. `mass_variance` is that of the sum of the rounded p.
inline double lse_allowance(const NoiseModel& model, const RowScale& row, double mass_variance) {
  // Each of n additions rounds the sum. Then the maximum is scaled, a logarithm good to 4e is taken, its base is
  // changed, and they are added: four roundings at most of either part.
  const double fp32 = fp32_roundoff * (row.keys + 4 * (row.log_magnitude + 2));
  return std::min(model.z * std::sqrt(mass_variance), model.weight_roundoff) + model.exp_error + fp32;
}

}  // namespace attnparity
