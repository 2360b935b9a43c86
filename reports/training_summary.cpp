#include "reports/training_summary.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "framework/base/core/words.hpp"
#include "reports/summary.hpp"
#include "reports/text.hpp"

namespace attnparity {
namespace {

MeanRun mean_of(const Group<TrainingRun>& runs, std::size_t steps) {
  const auto count = static_cast<double>(runs.size());
  const auto add = [&](std::vector<double>& mean, const std::vector<double>& values) {
    for (std::size_t step = 0; step < steps; ++step) mean[step] += step < values.size() ? values[step] / count : NAN;
  };
  MeanRun mean{runs.front()->implementation, std::vector<double>(steps), std::vector<double>(steps)};
  for (const TrainingRun* run : runs) {
    add(mean.loss, run->loss);
    add(mean.gradient_norm, run->gradient_norm);
    mean.metric += run->metric / count;
  }
  return mean;
}

}  // namespace

std::vector<TrainingSetting> training_settings(const TrainingRecord& training) {
  std::size_t steps = 0;
  for (const TrainingRun& run : training.runs) steps = std::max(steps, run.loss.size());
  std::vector<TrainingSetting> settings;
  for (const auto& runs : group_by(all_of(training.runs), &TrainingRun::accumulation)) {
    TrainingSetting setting{runs.front()->accumulation};
    for (const auto& own : group_by(runs, &TrainingRun::implementation)) {
      setting.means.push_back(mean_of(own, steps));
    }
    std::ranges::copy_if(training.differences, std::back_inserter(setting.differences),
                         [&](const TrainingDifference& each) { return each.accumulation == setting.accumulation; });
    settings.push_back(std::move(setting));
  }
  return settings;
}

std::string setting_title(const TrainingSetting& setting) {
  return setting.accumulation == 1 ? "Without gradient accumulation"
                                   : fmt::format("Accumulating {} batches a step", setting.accumulation);
}

std::string measure_text(const TrainingDifference& difference) {
  return std::string(training_measure_names[static_cast<std::size_t>(difference.measure)]);
}

std::vector<std::string> difference_figures(const TrainingDifference& difference) {
  std::vector<std::string> figures{std::to_string(difference.seeds)};
  for (const double value : {difference.mean, difference.low, difference.high, difference.noise}) {
    figures.push_back(std::isnan(value) ? "-" : short_number(value));
  }
  return figures;
}

std::string answer_text(const TrainingDifference& difference) {
  if (difference.implementation == TrainingRecord::control) return "-";
  return std::string(training_answer_names[static_cast<std::size_t>(difference.answer)]);
}

std::string training_legend(const TrainingRecord& training) {
  return fmt::format(
      "Differences are from {0}, paired by seed; that of the gradient norm is relative. The control is {0} with "
      "harmless rounding added, and the noise is its typical difference. The intervals hold together with {1} "
      "confidence. Biased: an interval lies wholly beyond the noise. Otherwise within noise, if it lies within {2} "
      "times the noise.",
      training.baseline, percentage(training.confidence), training.margin);
}

}  // namespace attnparity
