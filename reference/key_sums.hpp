#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "framework/base/core/interruption.hpp"
#include "framework/base/linalg/aligned.hpp"
#include "framework/base/linalg/gemm.hpp"
#include "reference/noise_model.hpp"
#include "reference/row_math.hpp"

// Sums over the terms of one row, by channel, from which refined budgets are made.
namespace attnparity {

using row_math::KeyTerm;
using Channels = std::vector<double>;

inline void raise_to(Channels& numbers, const Channels& least) {
  for (std::size_t i = 0; i < numbers.size(); ++i) numbers[i] = std::max(numbers[i], least[i]);
}

/// A visible key, or the sink.
struct RowKey {
  const double* value;
  double p;
  double log_p;
  double score;
  double product;        ///< q.k.
  double width;          ///< The half-width of the score's random error.
  double flip;           ///< How far the score moves if a replayed rounding goes the other way.
  double approximation;  ///< The most by which an approximate function moves it.
};

/// One row of the forward pass.
struct RowKeys {
  std::span<const RowKey> keys;  ///< In order, and without the sink.
  std::span<const double> out;   ///< Padded, as the values are.
  RowScale scale;
  double lse;
  double largest_p;  ///< The sink's included.
};

/// [replicas, channels]: the sum of weight * (value - centre) * factor(replica, term).
template <class Function>
Channels replicated(std::span<const KeyTerm> terms, std::span<const double> centre, Function factor) {
  constexpr Index replicas = RefinedRow::replicas;
  constexpr Index block = 64;
  const Index channels = std::ssize(centre);
  Channels noise(replicas * channels);
  AlignedVector<double> factors(replicas * block);
  AlignedVector<double> values(block * channels);
  for (Index first = 0; first < std::ssize(terms); first += block) {
    throw_if_interrupted();
    const Index count = std::min(block, std::ssize(terms) - first);
    for (Index t = 0; t < count; ++t) {
      const KeyTerm& term = terms[first + t];
      for (Index c = 0; c < channels; ++c) values[t * channels + c] = term.weight * (term.value[c] - centre[c]);
      for (Index m = 0; m < replicas; ++m) factors[m * block + t] = factor(m, first + t);
    }
    multiply_add({factors.data(), replicas, count, block}, {values.data(), count, channels, channels},
                 {noise.data(), replicas, channels, channels});
  }
  return noise;
}

/// From -1 to 1: how far x is from a whole number, in halves.
inline double sawtooth(double x) { return 2 * (std::round(x) - x); }

/// row_math::sum_keys, with storage of its own.
struct Sums {
  Channels squares;
  Channels group_squares;
  Channels magnitudes;
  Channels reach;

  Sums(const std::vector<KeyTerm>& terms, std::span<const double> centre)
      : squares(centre.size()), group_squares(squares), magnitudes(squares), reach(squares) {
    row_math::sum_keys(terms, centre, {squares.data(), group_squares.data(), magnitudes.data(), reach.data()});
  }
};

/// The sum of squares where the terms of one group share one error. Grouped terms can cancel by chance in a
/// channel, and a kernel need not treat them alike, so it is never less than the ungrouped sum.
inline Channels grouped_squares(std::vector<KeyTerm> terms, std::span<const double> centre) {
  std::ranges::stable_sort(terms, {}, &KeyTerm::group);
  Sums sums(terms, centre);
  raise_to(sums.squares, sums.group_squares);
  return sums.squares;
}

/// Equal for numbers that lie in one cell of a grid a few times coarser than `width`.
inline double cell_of(double x, double width) {
  const double cell = 4 * std::exp2(std::logb(std::max(width, fp64_format.min_normal)));
  return std::trunc(x / cell) * cell;
}

/// An approximate exp errs as a smooth function of its result's mantissa. With 16 groups, Cauchy-Schwarz puts any
/// such error within 4 sqrt(2) standard deviations, which z exceeds.
inline double exp_group(double log_p) {
  const double octaves = log_p * std::numbers::log2e;
  return std::floor(16 * (octaves - std::floor(octaves)));
}

/// In a gradient, numbers below the input type's normal range are rounded to a fixed step, or lost. Those within a
/// quarter of a step of each other err alike, and any run of them may be lost together.
class Underflow {
 public:
  explicit Underflow(const NoiseModel& model) : model_(model) {}

  /// A term effect * value, which is proportional to the rounded number `stored`.
  void add(double stored, double effect, const double* value) {
    const double half_step = model_.half_step();
    if (half_step == 0 || stored == 0 || std::abs(stored) >= model_.input.min_normal) return;
    terms_.push_back({value, effect * std::min(1.0, half_step / std::abs(stored)), std::floor(2 * stored / half_step)});
  }

  Channels error(std::span<const double> centre) const {
    const Sums sums(terms_, centre);
    Channels error = grouped_squares(terms_, centre);
    for (std::size_t i = 0; i < error.size(); ++i) {
      error[i] = std::min(model_.half_widths() * std::sqrt(error[i]) + sums.reach[i], sums.magnitudes[i]);
    }
    return error;
  }

 private:
  const NoiseModel& model_;
  std::vector<KeyTerm> terms_;
};

}  // namespace attnparity
