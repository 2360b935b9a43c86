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

/// The sums that a kernel stores in the input type on the way to its output.
struct StoredSites {
  bool sum = false;
  bool lse = false;
  bool sinks = false;
  bool output = false;
  bool partials = false;
  int accumulator_keys = 0;

  bool operator==(const StoredSites&) const = default;
};

/// A profile, applied to one problem's dtype and head dim. The default rounds nothing.
struct NoiseModel {
  FloatFormat input = fp64_format;
  Replay replay = {};
  double z = 0;
  bool tests_tilt = false;    ///< Whether rounded scores are a fault to look for.
  bool is_sparing = false;    ///< Whether only a sample of a long head is pooled.
  double dot_width = 0;       ///< The half-width of the error of q.k, over |q| |k|.
  double dot_truncation = 0;  ///< The most by which truncating tensor cores bias q.k, in such half-widths.
  double operand_error = 0;   ///< The most by which TF32 changes an operand, relatively.
  double exp_error = 0;
  double tanh_error = 0;

  double value_error = 0;  ///< The most by which fp32 changes a V that it descales, relatively.
  double gain_error = 0;   ///< The same for dropout's factor, which all weights share.

  FloatFormat weights = fp64_format;  ///< What P is rounded to, where it is.
  double weight_roundoff = 0;         ///< That format's, or 0.
  double weight_roundings = 1;
  bool weights_normalised = false;
  double least_weight_step = 0;  ///< The spacing of the stored weights near 0.

  double keys_per_step = 1;   ///< That enter an fp32 sum with one rounding.
  double truncated_keys = 0;  ///< The same where that rounding is towards 0; else 0.
  double narrow_sum_ulp = 0;  ///< Of the sums of P V, relatively, where fp8 makes them narrower than fp32.
  bool measures_truncation = false;
  TruncationShares truncation = {};
  StoredSites stored = {};

  // Of the backward pass.
  bool rounds_backward_steps = false;
  bool rounds_dp = false;
  bool rounds_dropout = false;
  Index gradient_block_queries = 0;
  Index gradient_block_keys = 0;

  bool operator==(const NoiseModel&) const = default;

  bool stores_sums() const { return stored != StoredSites{}; }
  /// The most by which a gradient's rounding changes a number that has underflowed.
  double half_step() const { return weight_roundoff * input.min_normal; }
  /// z standard deviations of a uniform error, in half-widths.
  double half_widths() const { return z / std::numbers::sqrt3; }
};

/// Of the forward pass alone, so that profiles which differ only in the backward pass share one.
NoiseModel noise_model(const Problem& problem, const BudgetSpec& spec);
NoiseModel backward_noise_model(const Problem& problem, const BudgetSpec& spec);

/// What the coherent terms need to know of a row.
struct RowScale {
  double keys;
  double log_magnitude;  ///< |lse| + |ln max p|, which bounds the LSE of a split that matters.
  double largest_value;
  double sink_p = 0;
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

/// Roundings of fp32 that can all have one sign. Four touch every term: P, its product, and a merge's difference and
/// product. Four touch only a sum of terms, at most `summed`: rescaling, the sum's merge, 1 / sum and its use.
inline double term_errors(const NoiseModel& model, const RowScale& row, double magnitude, double summed) {
  // GPUs flush subnormal weights, products and results.
  const double flushed = (row.keys + 1) * fp32_format.min_normal * std::max(1.0, row.largest_value);
  // TF32 changes both P and V.
  return (4 * fp32_roundoff + 2 * model.operand_error + model.value_error) * magnitude + 4 * fp32_roundoff * summed +
         flushed;
}

/// A step truncates the accumulator by under 2e. It also cuts each product towards 0, by e / 2 of the accumulator
/// on average, so that only the excess of one sign remains. With a key a step, that loss is the softmax sum's.
inline double truncation_error(double keys_per_step, const RowScale& row, const ValueSums& sums) {
  const double cut_terms = keys_per_step > 1 ? sums.signs : row.keys;
  return fp32_roundoff * (2 * row.keys / keys_per_step + cut_terms / 2) * sums.accumulator();
}

/// The relative error that stored sums give to all of a row's weights alike.
struct StoredGain {
  double width2 = 0;  ///< The sum of its roundings' squared half-widths.
  double worst_case = 0;

  void add(int roundings, double width) {
    width2 += roundings * width * width;
    worst_case += roundings * width;
  }
};

inline StoredGain stored_gain(const NoiseModel& model, const RowScale& row) {
  const double u = model.input.unit_roundoff();
  StoredGain gain;
  if (model.stored.sum) gain.add(2, u);  // The sum and its reciprocal.
  // A 16-bit logsumexp rounds the sum, its logarithm, and the result.
  const auto add_lse = [&](double effect, double magnitude) {
    gain.add(1, effect * u);
    gain.add(2, effect * u * magnitude);
  };
  if (model.stored.lse) add_lse(1, row.log_magnitude);
  if (!model.stored.sinks) return gain;
  // The output is multiplied by sigmoid(the keys' LSE - sink), whose logarithm has the slope sink_p.
  const double keys_p = std::max(1 - row.sink_p, fp64_format.epsilon);
  add_lse(row.sink_p, row.log_magnitude - std::log(keys_p));
  if (row.sink_p > 0) gain.add(1, row.sink_p * u * std::abs(std::log(keys_p) - std::log(row.sink_p)));
  gain.add(1, std::max(u, std::min(1.0, ulp(0, model.input) / 2 / keys_p)));
  return gain;
}

struct ElementTerms {
  double weights_variance;
  double weights_worst_case;
  double stored_variance = 0;  ///< Of sums that are stored in 16 bits.
  double stored_worst_case = 0;
  double exp_variance;
  double other_variance;  ///< Logits and fp32's sums.
  double coherent;
};

struct ElementBudget {
  double allowance;
  double slack;
};

/// A loop that knows the stored terms to be 0 saves a root.
inline ElementBudget element_budget(const NoiseModel& model, const ElementTerms& terms, bool has_stored = true) {
  const double rest = terms.exp_variance + terms.other_variance;
  const auto with_weights = [&](double others) {
    return std::min(model.z * std::sqrt(terms.weights_variance + others),
                    terms.weights_worst_case + model.z * std::sqrt(others));
  };
  const double unstored = with_weights(rest);
  const double random =
      has_stored ? std::min(with_weights(rest + terms.stored_variance), unstored + terms.stored_worst_case) : unstored;
  // Pooled tests sample the 16-bit roundings alone, so all else must fit in the slack. An exp error that is smaller
  // than P's rounding hides its tails in the rounding's, and needs room only for a bias of its amplitude.
  const double exp_reach2 = 2 * model.exp_error <= model.weight_roundoff ? 2 : model.z * model.z;
  const double biased = std::sqrt(exp_reach2 * terms.exp_variance + model.z * model.z * terms.other_variance);
  return {random + terms.coherent, biased + terms.coherent};
}

/// How many half-widths the logits may move the LSE by. A bias common to all keys cancels in the output, not here.
inline double lse_logit_reach(const NoiseModel& model) { return model.half_widths() + model.dot_truncation; }

/// The LSE's error, but for the logits' part. `mass_variance` is that of the sum of the rounded p, and `sum_error` is
/// what the additions do to the sum.
inline double lse_allowance(const NoiseModel& model, const RowScale& row, double mass_variance, double sum_error) {
  // The maximum is scaled, a logarithm good to 4e is taken, its base is changed, and they are added: four roundings at
  // most of either part.
  const double fp32 = sum_error + 4 * fp32_roundoff * (row.log_magnitude + 2);
  const double weights = std::min(model.z * std::sqrt(mass_variance), model.weight_roundings * model.weight_roundoff);
  // The keys' own LSE, which is rounded before a sink joins it.
  const double before_sink = model.stored.sinks ? model.input.unit_roundoff() * (1 + 2 * row.log_magnitude) : 0;
  return weights + model.exp_error + stored_gain(model, row).worst_case + before_sink + fp32;
}

}  // namespace attnparity
