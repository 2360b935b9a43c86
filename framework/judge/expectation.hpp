#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <memory>
#include <numbers>
#include <span>
#include <vector>

#include "framework/base/core/allocation.hpp"
#include "framework/base/numeric/rounding.hpp"
#include "framework/base/tensor/tensor.hpp"
#include "framework/call/backend/backend.hpp"
#include "framework/call/score/arithmetic.hpp"

namespace attnparity::inline judge {

// A budget bounds a kernel's error before its output is rounded. docs/internals/method.md derives every term.
// Rows are numbered (b * Hq + h) * Lq + q_idx, and elements row * Dv + channel.

/// What a kernel scales and rounds to the input type T before it multiplies Q and K.
enum class ScaledOperands {
  none,
  query,       ///< T(q x scale).
  query_log2,  ///< T(q x scale x log2(e)).
  both,        ///< T(q x sqrt(scale)) and T(k x sqrt(scale)).
  keys,        ///< T(k x scale).
};

/// Which scaled operands a kernel turns into T(stored x descale) before it multiplies them.
struct Dequantised {
  bool keys = false;  ///< And Q.
  bool values = false;
  bool descales = false;  ///< They are rounded to T first.

  auto operator<=>(const Dequantised&) const = default;
};

/// The roundings that depend only on the inputs, and so are replayed.
struct Replay {
  ScaledOperands operands = ScaledOperands::none;
  StoredScores stored = {};
  Dequantised dequantised = {};

  bool operator==(const Replay&) const = default;
  bool any() const { return *this != Replay{}; }
};

/// For fp32 inputs, the share of the worst truncation that a row is allowed, by the octave of the keys that it sees.
struct TruncationShares {
  static constexpr int octaves = 32;
  std::array<double, octaves> by_octave{};

  static int octave(double keys) { return std::clamp(std::ilogb(keys), 0, octaves - 1); }
  bool operator==(const TruncationShares&) const = default;
};
/// The most that truncation takes from a running sum with each key, in fp32's roundoffs of that sum: 2 for the sum, and
/// half of one for the product.
inline constexpr double worst_truncation = 2.5;

struct BudgetSpec {
  Profile profile;
  double z = 0;  ///< How many standard deviations of a random term are allowed.
  Replay replay = {};
  TruncationShares truncation = {};
  bool pools_every_row = false;  ///< A verdict does not need that, and is quicker without.
};

struct RowExpectation {
  Index visible_keys = 0;    ///< 0 exempts the row from the tests. For dK and dV it is always 1.
  double largest_value = 0;  ///< The largest |V| to which the row gives any weight; for a gradient, its scale.
  double lse_allowance = 0;
  /// The standard deviation that the rounding of P gives to sum_d gain_weight_d * error_d.
  double gain_sigma = 0;
  /// Else it is outside its head's pool_sample(), has no gain_sigma or score_tilt, and may have a narrower budget.
  bool is_pooled = true;
  bool left_out = false;  ///< It is padding, or outside a sample of the rows, so nothing is known of it.
};

/// What a kernel of one profile should give. These budgets are streamed with the reference, and take every key's
/// rounding as independent. So they are the narrow ones: a row that exceeds them must be refined before it fails.
struct Expectation {
  /// For a tensor [B, H, L, channels]. The `contents` are those of every array that has a number for each element.
  explicit Expectation(const Dims& shape, Contents contents = Contents::zeros);

  /// Of each head, if there are any.
  void leave_out_all_but(std::span<const Index> queries) {
    for (Index row = 0; row < std::ssize(rows) && !queries.empty(); ++row) {
      rows[row].left_out = !std::ranges::binary_search(queries, row % centre.size(2));
    }
  }

  /// `length(b)` rows of each head of a sequence are real.
  void leave_out_padding(const std::function<Index(Index)>& length) {
    for (Index head = 0; head < centre.size(0) * centre.size(1); ++head) {
      for (Index i = length(head / centre.size(1)); i < centre.size(2); ++i)
        rows[head * centre.size(2) + i] = {.left_out = true};
    }
  }

  /// The fp64 result, with the roundings that depend only on the inputs replayed (prescaled Q, eager's scores).
  Tensor centre;
  Tensor lse_centre;
  std::vector<RowExpectation> rows;
  BulkVector<float> allowance;  ///< The most that an element may be off.
  BulkVector<float> sigma;      ///< The standard deviation from 16-bit roundings, which average out.
  BulkVector<float> slack;      ///< The rest, which need not average out.
  /// In pooled rows, how the output would move if the scores were rounded to the input type. Empty where that is no
  /// fault.
  BulkVector<float> score_tilt;
  /// The mean, over a row's keys in their order, of the running sum of p v. Empty unless TruncationShares apply.
  BulkVector<float> running_mean;
};

/// The full budget of one row, in which equal weights round alike.
struct RefinedRow {
  /// Honest roundings of P, sampled at as many running maxima. Replica m is one kernel in every row, so whatever
  /// rows share in their errors, their replicas share too.
  static constexpr Index replicas = 64;

  std::vector<double> allowance;
  std::vector<double> slack;
  double lse_allowance = 0;
  /// [replicas, Dv]: the output's error in a kernel that divides by the sum of the unrounded P.
  std::vector<double> noise;
  /// [replicas]: the relative error of the rounded P's sum. Dividing by that one gives noise - mass * centre.
  std::vector<double> mass;
  /// [replicas], or empty: the noise of values that are in proportion to their weights, and give an output of 1.
  std::vector<double> unit_noise;
  /// Of the weights that underflow, where the allowance holds z times that. It may be empty.
  std::vector<double> small_sigma;
  /// The part of the slack that an approximate function is given, and [replicas, Dv] such errors. Both may be empty.
  std::vector<double> approximation;
  std::vector<double> approximation_noise;
};

/// The mean square of one channel of noise that is [replicas, channels]; 0 if that is empty.
inline double replica_variance(std::span<const double> noise, Index channel = 0) {
  const Index channels = std::ssize(noise) / RefinedRow::replicas;
  double sum = 0;
  for (Index i = channel; i < std::ssize(noise); i += channels) sum += noise[i] * noise[i];
  return sum / RefinedRow::replicas;
}

/// A budget lets every rounding err by u, and so do its replicas. A number with the mantissa m errs by only u / m, and
/// the mean of 1 / m^2 over an octave is 3 / (8 ln 2).
inline constexpr double budgeted_over_typical_variance = 8 * std::numbers::ln2 / 3;

using RowRefinement = std::function<std::vector<RefinedRow>(std::span<const Index> rows)>;

/// The narrow budgets of one tensor, and the way to the full ones of some of its rows.
struct Budgets {
  std::shared_ptr<const Expectation> expectation;
  RowRefinement refine;
};

/// The square of spread().
inline double spread2(double centre, double sigma, double slack, const FloatFormat& output) {
  const double step = ulp(centre, output);
  return sigma * sigma + slack * slack + step * step * (1.0 / 12);
}

/// The size of an element's honest error, its own rounding included.
inline double spread(double centre, double sigma, double slack, const FloatFormat& output) {
  return std::sqrt(spread2(centre, sigma, slack, output));
}

/// The weight of an element's error in the least-squares estimate of its row's gain.
inline double gain_weight(double centre, double sigma, double slack, const FloatFormat& input) {
  return centre / spread2(centre, sigma, slack, input);
}

}  // namespace attnparity::inline judge
