#pragma once

#include "reference/key_sums.hpp"

// What fp32's additions do to the output of a row: the running sum of p v, the softmax's sum, and merges.
namespace attnparity {

/// Whether the sums may take one key at a time, rounded to nearest. Else a truncation's bound covers them.
inline bool sums_to_nearest(const NoiseModel& model) { return model.keys_per_step == 1 || model.truncated_keys == 0; }

class SumErrors {
 public:
  SumErrors(const NoiseModel& model, const RowScale& row)
      : model_(model),
        row_(row),
        nearest_(sums_to_nearest(model) ? 1 : 0),
        truncated_(model.measures_truncation ? model.truncation.by_octave[TruncationShares::octave(row.keys)]
                                             : std::min(model.truncated_keys, 1.0)) {}

  /// Each addition is off by up to e of the sum so far. `squares` adds up the squares of those sums, of the output's
  /// and of the softmax's. z deviations need not reach past the worst case.
  double variance(const ValueSums& sums, double squares) const {
    const double worst = 2 * row_.keys / model_.z * sums.accumulator();
    // A narrow sum cuts each product by up to an ulp, with the product's own sign.
    const double cut = model_.narrow_sum_ulp * sums.accumulator();
    return nearest_ * fp32_roundoff * fp32_roundoff * std::min(squares * (1.0 / 3), worst * worst) +
           row_.keys / 3 * cut * cut;
  }

  /// The errors that can all have one sign, and are added in full.
  double coherent(const ValueSums& sums) const {
    // A split's weight is exp(lse_i - lse), from three rounded numbers.
    const double merging = 3 * fp32_roundoff * row_.log_magnitude * sums.accumulator();
    // A narrow sum loses up to an ulp in each step of 16 keys, and for each product that has the excess sign.
    const double narrow = model_.narrow_sum_ulp * (std::ceil(row_.keys / 16) + sums.signs) * sums.accumulator();
    return term_errors(model_, row_, sums.magnitude, std::min(sums.magnitude, sums.accumulator())) + merging +
           std::min(narrow, sums.magnitude) +
           truncated_ * truncation_error(std::max(model_.truncated_keys, 1.0), row_, sums);
  }

 private:
  const NoiseModel& model_;
  RowScale row_;
  double nearest_;
  double truncated_;
};

/// The relative error of the softmax's sum, whose additions err as `count` independent ones would. A sum of 16-bit
/// weights may be made on tensor cores, and truncate.
inline double softmax_sum_error(const NoiseModel& model, const RowScale& row, double count) {
  const bool may_truncate = model.truncated_keys > 0 && !model.measures_truncation;
  return fp32_roundoff * (may_truncate ? row.keys : std::min(row.keys, model.half_widths() * std::sqrt(count)));
}

/// Equal terms round alike, and those below half an ulp of the sum are lost. So n additions can err as n^2 would.
struct AlikeSums {
  Channels squares;  ///< For SumErrors::variance.
  double sum_count;  ///< For softmax_sum_error.
};
/// `weights` are the keys' p, and the sums are theirs about 0 and about the output.
AlikeSums alike_sums(const NoiseModel& model, const RowKeys& row, const std::vector<KeyTerm>& weights,
                     const Sums& plain, const Sums& centred);

/// A merge written as a - w (a - b) is off by up to 4e of a, however little weight a has.
Channels merge_errors(const RowKeys& row);

}  // namespace attnparity
