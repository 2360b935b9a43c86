#pragma once

#include <span>

#include "framework/record/training.hpp"

namespace attnparity::inline runs {

/// A difference is within noise only if its mean is shown to be smaller than this many times the noise: the most by
/// which one harmless rerun differs, 997 times in 1,000.
inline constexpr double equivalence_margin = 3;
/// Fewer give no answer, even if every difference is 0.
inline constexpr Index fewest_seeds = 3;

/// The value that Student's |t| exceeds with a chance of `alpha`, for `freedom` of 1 or more.
double student_quantile(double alpha, Index freedom);

struct PairedSamples {
  std::span<const double> differences;  ///< The implementation less the baseline, for each seed.
  std::span<const double> control;      ///< The control less the baseline.
  double resolution = 0;                ///< Differences below this cannot be measured.
};

/// Fills in the figures and the answer. The interval misses the true mean with a chance of `alpha`.
TrainingDifference paired_test(TrainingDifference subject, const PairedSamples& samples, double alpha);

}  // namespace attnparity::inline runs
