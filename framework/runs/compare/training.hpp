#pragma once

#include <string>
#include <vector>

#include "framework/record/report.hpp"

namespace attnparity::inline runs {

struct TrainingImplementation {
  std::string name;
  std::string device = {};
  Verdict stopped = Verdict::unsupported;  ///< With a reason: unsupported, crashed, or fail for a wrong shape.
  std::string reason = {};                 ///< Why it could not finish its runs; empty if it did.
};

struct TrainingExperiment {
  std::string name;
  /// The first is the baseline.
  std::vector<TrainingImplementation> implementations;
  /// One for each seed, accumulation and implementation that finished, and likewise for TrainingRecord::control.
  std::vector<TrainingRun> runs = {};
  bool has_metric = false;
};

/// Whether each implementation trains as the baseline does, up to what harmless rounding changes. It has a result for
/// each accumulation. The caller fills in the provenance and the notes. Throws InputError if runs cannot be paired.
Report judge_training(const TrainingExperiment& experiment);

}  // namespace attnparity::inline runs
