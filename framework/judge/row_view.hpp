#pragma once

#include <array>
#include <span>
#include <vector>

#include "framework/judge/evidence.hpp"

namespace attnparity::inline judge {

/// A row's error along one direction, in standard deviations.
struct Projection {
  double value = 0;
  double slack = 0;  ///< How much of it the errors that need not average out could make.

  double energy() const {
    const double excess = std::max(0.0, std::abs(value) - slack);
    return excess * excess;
  }
};

/// All that the tests need to know of one row's error.
struct RowMeasures {
  double element = 0;  ///< The largest share of its allowance that an element uses.
  Index worst_channel = 0;
  double largest_allowance = 0;
  std::array<std::int32_t, 11> histogram{};  ///< As Stats::budget_histogram.
  double energy = 0;  ///< The sum of squares, in standard deviations, of what only the rounding of P could explain.
  // The rest are 0 in a row that is not pooled.
  double total_energy = 0;  ///< The same for the whole error, against that of P and the output together.
  Projection gain = {};
  Projection tilt = {};
};

/// The sums over a set of rows that the pooled tests look at, as one honest replica would give them.
struct ReplicaSums {
  struct Along {
    double high = 0;  ///< With every slack used upwards, and the output rounded.
    double low = 0;
    double unrounded = 0;
  };
  Along gain;
  Along tilt;
  double gain_energy = 0;
  double unrounded_gain_energy = 0;
  double energy = 0;
  double total_energy = 0;
  double unrounded_total_energy = 0;

  ReplicaSums& operator+=(const ReplicaSums& other);
};

/// One row of the evidence, under its streamed budget or its refined one. It keeps its memory between rows.
class RowView {
 public:
  explicit RowView(const Evidence& evidence);
  RowView(const RowView&) = delete;
  RowView& operator=(const RowView&) = delete;

  /// False if the row cannot be tested: it sees no key, or it or its expectation is not finite.
  bool load(Index row);
  void use(const RefinedRow& refined);

  RowMeasures measure() const;
  double allowed(Index channel) const;

  /// Two sets of RefinedRow::replicas: kernels that divide by the sum of the unrounded P, then of the rounded P.
  std::vector<ReplicaSums> replicas(const RefinedRow& refined) const;

 private:
  /// By channel. A loop takes a copy of this: under `omp simd`, GCC reads a member again for each element.
  struct Arrays {
    std::span<const double> centre;
    std::span<double> got;
    std::span<double> allowance;
    std::span<double> slack;
    /// An approximate function does not err in step with the rounding of the scores, so along the tilt it is noise.
    std::span<double> tilt_slack;
    std::span<double> energy_weights;
    std::span<double> total_weights;  ///< Of squares.
    std::span<double> gain_weights;
    std::span<double> tilt_weights;
    // Scratch.
    std::span<double> shares;
    std::span<double> ups;  ///< A replica's errors, with all the slack used upwards.
    std::span<double> downs;
  };

  bool weigh(Index first);
  void weigh_for_pools(Index first, double gain_sigma);
  void measure_for_pools(RowMeasures& measures) const;
  std::array<std::int32_t, 11> histogram(double largest) const;
  /// Fills `ups` and `downs`.
  void round_with(std::span<const double> noise, std::span<const double> slack) const;
  /// `tilt_noise` also holds an approximate function's, and is empty without one.
  ReplicaSums replica(std::span<const double> noise, std::span<const double> tilt_noise, const RowMeasures& own) const;

  const Evidence& evidence_;
  std::vector<double> memory_;
  Arrays row_;
  double approximation_share_ = 1;
  bool is_pooled_ = true;
};

}  // namespace attnparity::inline judge
