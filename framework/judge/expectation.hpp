#pragma once

#include <algorithm>
#include <cmath>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "framework/base/core/zeroed.hpp"
#include "framework/base/numeric/rounding.hpp"
#include "framework/base/tensor/tensor.hpp"
#include "framework/call/backend/backend.hpp"

namespace attnparity::inline judge {

// A budget bounds a kernel's error before its output is rounded. docs/internals/method.md derives every term.
// Rows are numbered (b * Hq + h) * Lq + q_idx, and elements row * Dv + channel.

/// The roundings of the scores that depend only on the inputs, and so are replayed. T is the input type.
enum class ScoreReplay {
  none,
  query_log2,        ///< T(q x scale x log2(e)).
  query,             ///< T(q x scale).
  stepwise,          ///< T(q.k), then T after each further step.
  query_stepwise,    ///< T(q x scale) first, then likewise.
  fused_product,     ///< T(scale x q.k + bias) in one step, as baddbmm gives it.
  stepwise_shifted,  ///< As stepwise, and then T(s - max s).
};

struct BudgetSpec {
  Profile profile;
  double z = 0;  ///< How many standard deviations of a random term are allowed.
  ScoreReplay replay = ScoreReplay::none;
};

struct RowExpectation {
  Index visible_keys = 0;    ///< 0 exempts the row from the tests. For dK and dV it is always 1.
  double largest_value = 0;  ///< The largest |V| to which the row gives any weight; for a gradient, a typical size.
  double lse_allowance = 0;
  /// The standard deviation that the rounding of P gives to sum_d gain_weight_d * error_d.
  double gain_sigma = 0;
  bool left_out = false;  ///< It is outside a sample of the rows, so nothing is known of it.
};

/// What a kernel of one profile should give. These budgets are streamed with the reference, and take every key's
/// rounding as independent. So they are the narrow ones: a row that exceeds them must be refined before it fails.
struct Expectation {
  /// Zeros, for a tensor [B, H, L, channels].
  explicit Expectation(const Dims& shape)
      : centre(Tensor::zeros(DType::fp64, shape)),
        lse_centre(Tensor::zeros(DType::fp64, {shape[0], shape[1], shape[2]})),
        rows(lse_centre.numel()),
        allowance(centre.numel()),
        sigma(allowance.size()),
        slack(allowance.size()) {}

  /// Of each head, if there are any.
  void leave_out_all_but(std::span<const Index> queries) {
    for (Index row = 0; row < std::ssize(rows) && !queries.empty(); ++row) {
      rows[row].left_out = !std::ranges::binary_search(queries, row % centre.size(2));
    }
  }

  /// The fp64 result, with the roundings that depend only on the inputs replayed (prescaled Q, eager's scores).
  Tensor centre;
  Tensor lse_centre;
  std::vector<RowExpectation> rows;
  ZeroedVector<float> allowance;  ///< The most that an element may be off.
  ZeroedVector<float> sigma;      ///< The standard deviation from the rounding of P, which averages out.
  ZeroedVector<float> slack;      ///< The rest, which need not average out.
  /// How the output would move if the scores were rounded to the input type. Empty where that is no fault.
  ZeroedVector<float> score_tilt;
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
};

using RowRefinement = std::function<std::vector<RefinedRow>(std::span<const Index> rows)>;

/// The narrow budgets of one tensor, and the way to the full ones of some of its rows.
struct Budgets {
  std::shared_ptr<const Expectation> expectation;
  RowRefinement refine;
};

/// The size of an element's honest error, its own rounding included.
inline double spread(double centre, double sigma, double slack, const FloatFormat& output) {
  const double step = ulp(centre, output);
  return std::sqrt(sigma * sigma + slack * slack + step * step / 12);
}

/// The weight of an element's error in the least-squares estimate of its row's gain.
inline double gain_weight(double centre, double spread) { return centre / (spread * spread); }

}  // namespace attnparity::inline judge
