#pragma once

#include <array>
#include <cstdint>
#include <limits>
#include <string>
#include <string_view>
#include <vector>

#include "framework/base/core/index.hpp"

namespace attnparity::inline record {

/// One short training run. Runs of one seed and accumulation start from the same weights and see the same batches.
struct TrainingRun {
  std::string implementation;
  Index accumulation = 1;  ///< Batches in each step of the optimizer.
  std::uint64_t seed = 0;
  std::vector<double> loss = {};  ///< At each step. A run ends early at its first NaN or infinity.
  std::vector<double> gradient_norm = {};
  double metric = std::numeric_limits<double>::quiet_NaN();  ///< The user's own, after the last step.
};

/// How a run differs from the baseline's run of the same seed. `loss`: the mean difference over the later half of the
/// steps. `gradient_norm`: the mean over all steps of the difference as a share of the two norms' mean.
enum class TrainingMeasure { loss, gradient_norm, metric };

/// `diverged`: a run of the implementation, the baseline or the control reached NaN or infinity.
enum class TrainingAnswer { within_noise, too_few_runs, diverged, biased };

inline constexpr std::array<std::string_view, 3> training_measure_names{"loss", "gradient norm", "metric"};
inline constexpr std::array<std::string_view, 4> training_answer_names{"within noise", "too few runs", "diverged",
                                                                       "biased"};

/// An implementation less the baseline, paired by seed. Figures that could not be had are NaN.
struct TrainingDifference {
  std::string implementation;
  Index accumulation = 1;
  TrainingMeasure measure = TrainingMeasure::loss;
  Index seeds = 0;  ///< Those that gave distinct runs of the baseline.
  double mean = std::numeric_limits<double>::quiet_NaN();
  double low = mean;  ///< The confidence interval of the mean.
  double high = mean;
  double noise = mean;  ///< The root mean square of the control's differences.
  TrainingAnswer answer = TrainingAnswer::too_few_runs;
};

struct TrainingRecord {
  /// The name of the baseline's runs with harmless rounding added.
  static constexpr const char* control = "control";

  std::string baseline;
  double confidence = 0;  ///< That all the implementations' intervals hold at once.
  double margin = 0;      ///< "Within noise" needs an interval within this many times the noise.
  std::vector<TrainingRun> runs = {};
  std::vector<TrainingDifference> differences = {};  ///< The control's are among them, and decide nothing.
};

}  // namespace attnparity::inline record
