#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "reports/summary.hpp"
#include "reports/terminal/sections.hpp"
#include "reports/text.hpp"
#include "reports/training_summary.hpp"

namespace attnparity {
namespace {

constexpr Index most_settings = 3;
constexpr Index most_implementations = 6;
constexpr Index most_differences = 3 * most_implementations;
constexpr Index most_steps = 4;

Span figure(double value) { return {std::isnan(value) ? "NaN" : fmt::format("{:#.5g}", value)}; }

Table curves_table(const TrainingSetting& setting, bool has_metric) {
  const std::vector<Index> steps = evenly_spaced(std::ssize(setting.means.front().loss), most_steps);
  Table table{{{"mean of seeds"}}};
  for (const char* group : {"loss at step", "gradient norm at step"}) {
    for (const Index step : steps)
      table.columns.push_back({std::to_string(step), Align::right, step == 0 ? group : ""});
  }
  if (has_metric) table.columns.push_back({"metric", Align::right, "final"});
  for (const MeanRun& mean : leading(setting.means, most_implementations)) {
    std::vector<Span> row{{mean.implementation}};
    for (const Index step : steps) row.push_back(figure(mean.loss[step]));
    for (const Index step : steps) row.push_back(figure(mean.gradient_norm[step]));
    if (has_metric) row.push_back(figure(mean.metric));
    table.rows.push_back(row);
  }
  return table;
}

Tone tone_of(const TrainingDifference& difference) {
  if (difference.implementation == TrainingRecord::control) return Tone::plain;
  if (difference.answer == TrainingAnswer::within_noise) return Tone::good;
  return difference.answer == TrainingAnswer::too_few_runs ? Tone::doubtful : Tone::bad;
}

Table differences_table(const TrainingSetting& setting) {
  Table table{{{"implementation"}, {"measure"}}};
  for (const char* title : {"seeds", "difference", "from", "to", "noise", "answer"}) {
    table.columns.push_back({title, Align::right});
  }
  for (const TrainingDifference& each : leading(setting.differences, most_differences)) {
    std::vector<Span> row{{each.implementation}, {measure_text(each)}};
    for (const std::string& text : difference_figures(each)) row.push_back({text});
    row.push_back({answer_text(each), tone_of(each)});
    table.rows.push_back(row);
  }
  return table;
}

}  // namespace

void add_training(Page& page, const TrainingRecord& training) {
  const bool has_metric =
      std::ranges::any_of(training.runs, [](const TrainingRun& run) { return !std::isnan(run.metric); });
  const std::vector<TrainingSetting> settings = training_settings(training);
  for (const TrainingSetting& setting : leading(settings, most_settings)) {
    page.heading(setting_title(setting));
    page.table(curves_table(setting, has_metric));
    page.omitted(std::ssize(setting.means) - most_implementations, "implementation");
    if (setting.differences.empty()) continue;
    page.gap();
    page.table(differences_table(setting));
    page.omitted(std::ssize(setting.differences) - most_differences, "difference");
  }
  page.omitted(std::ssize(settings) - most_settings, "accumulation");
  if (!training.differences.empty()) page.detail({training_legend(training), Tone::faint});
}

}  // namespace attnparity
