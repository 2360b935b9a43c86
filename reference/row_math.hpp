#pragma once

#include <cstdint>
#include <span>

#include "framework/base/core/index.hpp"
#include "framework/base/linalg/gemm.hpp"
#include "framework/base/linalg/vector_math.hpp"
#include "framework/base/numeric/rounding.hpp"

// The reference's vectorised loops. Every span of numbers here has a size that is a multiple of 16.
namespace attnparity::row_math {

using vector_math::In;
using vector_math::Out;

/// The largest magnitude; infinity if one is not finite.
double peak(In x);
/// sums += sign(x).
void add_signs(In x, Out sums);
/// out = factor * x, within 2^40.
void to_fp32(In x, double factor, float* out);
/// In L2, of x and of each column.
double norm(In x);
void column_norms(MatrixView<const double> matrix, double* norms);
/// The largest x whose weight is above 0, and at least 0.
double largest_weighted(In x, In weights);
/// Makes -inf of the 64 scores whose bit is 0.
void hide(std::uint64_t visible, Out scores);
/// Of |s| + |s - lse| + 2: a score is rounded twice, so is its distance from the maximum, and exp is good to 4e.
inline constexpr double softmax_width = 2 * fp32_roundoff;
/// Adds that to each width, which is 0 where s is -inf.
void add_softmax_width(In scores, double lse, Out width);

struct WeighedKeys {
  In weights;
  In scores;
  In widths;  ///< Without the softmax's.
  In value_peaks;
  double normaliser;
  double lse;
};
struct WeightSums {
  double p2;
  double p_width;    ///< sum p min(h, 1).
  double p2_width2;  ///< sum p^2 min(h, 1)^2.
  double largest_value;
};
/// One row's normalised weights p, as the fp32 factors of the streamed budget.
WeightSums weight_factors(const WeighedKeys& keys, float* p);
/// tilts = p * (s rounded to the input type - s + the early tilt, if any). Returns their sum.
double tilt_factors(const float* p, In scores, In early_tilts, const FloatFormat& input, float* tilts);

struct Moments {
  double first;
  double second;
};
/// sum w x and sum w x^2.
Moments moments(std::span<const float> w, const float* x);

/// The relative error of rounding multiplier * weights, stretched to the half-width u at any mantissa, times p.
/// Returns the sum of the errors.
double rounding_errors(In p, In weights, double multiplier, const FloatFormat& format, Out errors);

/// sums += factor * part, as vector_math::round_as_stored leaves it; and errors += weight * that rounding's error.
void add_and_round(In part, double factor, const FloatFormat& format, Out sums, double weight, Out errors);

/// low = min(low, x) and high = max(high, x).
void widen_range(In x, Out low, Out high);

/// One key's part in a sum over keys: weight * (value - centre), channel by channel.
struct KeyTerm {
  const double* value;
  double weight;
  double group;
};
/// Per channel. Consecutive terms of one `group` are added before they are squared.
struct KeySums {
  double* squares;
  double* group_squares;
  double* magnitudes;
  double* reach;  ///< The range of the prefix sums.
};
void sum_keys(std::span<const KeyTerm> terms, In centre, const KeySums& sums);
/// By channel, the sum of x - round(x) over the terms, where x = weight * value * unit.
void sum_remainders(std::span<const KeyTerm> terms, In units, Out sums);

}  // namespace attnparity::row_math
