#pragma once

#include <string>
#include <vector>

#include "framework/record/training.hpp"

// What every format for people says about training runs, before it is laid out.

namespace attnparity {

/// One implementation at one accumulation: at each step, the mean over its seeds. NaN once a run has diverged.
struct MeanRun {
  std::string implementation;
  std::vector<double> loss = {};
  std::vector<double> gradient_norm = {};
  double metric = 0;
};

struct TrainingSetting {
  Index accumulation = 1;
  std::vector<MeanRun> means = {};
  std::vector<TrainingDifference> differences = {};
};

/// In their order of first appearance, as are the implementations of each.
std::vector<TrainingSetting> training_settings(const TrainingRecord& training);

/// "Without gradient accumulation", "Accumulating 4 batches a step".
std::string setting_title(const TrainingSetting& setting);
std::string measure_text(const TrainingDifference& difference);
/// The seeds, the difference, the two ends of its interval, and the noise.
std::vector<std::string> difference_figures(const TrainingDifference& difference);
/// "-" for the control, which is the yardstick.
std::string answer_text(const TrainingDifference& difference);
/// How to read the differences.
std::string training_legend(const TrainingRecord& training);

}  // namespace attnparity
