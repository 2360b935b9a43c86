#include <ranges>

#include "reports/html/charts.hpp"
#include "reports/html/layout.hpp"
#include "reports/html/sections.hpp"
#include "reports/training_summary.hpp"

namespace attnparity::html {
namespace {

constexpr Index most_settings = 4;
constexpr Index most_differences = 3 * LineChart::most_lines;

Markup curves(const TrainingSetting& setting, const std::string& what, std::vector<double> MeanRun::* values) {
  LineChart chart{"The " + what + ", mean of the seeds", {"step", Spacing::whole}, {what}};
  for (const MeanRun& mean : setting.means | std::views::take(LineChart::most_lines)) {
    Line line{mean.implementation};
    for (const double value : mean.*values) line.points.push_back({static_cast<double>(line.points.size()), value});
    chart.lines.push_back(line);
  }
  return draw(chart);
}

Markup intervals(const TrainingSetting& setting, TrainingMeasure measure) {
  IntervalChart chart{"", {"mean difference (○) and its interval"}};
  chart.reference = 0;
  for (const TrainingDifference& each : setting.differences | std::views::take(most_differences)) {
    if (each.measure != measure) continue;
    chart.title = "Difference from the baseline: " + measure_text(each);
    chart.intervals.push_back({each.implementation, each.mean, each.low, each.high});
  }
  return draw(chart);
}

Markup answers(const TrainingSetting& setting) {
  Table table{{"implementation", "measure", "answer", "seeds", "difference", "from", "to", "noise"}, 3};
  for (const TrainingDifference& each : setting.differences | std::views::take(most_differences)) {
    const bool is_grave = each.implementation != TrainingRecord::control && each.answer >= TrainingAnswer::diverged;
    std::vector<Markup> row{short_name(each.implementation), measure_text(each),
                            is_grave ? alarming(answer_text(each)) : Markup(answer_text(each))};
    for (const std::string& figure : difference_figures(each)) row.emplace_back(figure);
    table.rows.push_back(row);
  }
  return draw(table) + omitted(std::ssize(setting.differences) - most_differences, "difference");
}

}  // namespace

Markup training_section(const TrainingRecord& training) {
  const std::vector<TrainingSetting> settings = training_settings(training);
  Markup body;
  for (const TrainingSetting& setting : settings | std::views::take(most_settings)) {
    const Markup charts =
        curves(setting, "loss", &MeanRun::loss) + curves(setting, "gradient norm", &MeanRun::gradient_norm) +
        intervals(setting, TrainingMeasure::loss) + intervals(setting, TrainingMeasure::gradient_norm) +
        intervals(setting, TrainingMeasure::metric);
    body = body + element("h3", setting_title(setting)) + side_by_side(charts) + answers(setting);
  }
  return section("Training", training_legend(training),
                 body + omitted(std::ssize(settings) - most_settings, "accumulation"));
}

}  // namespace attnparity::html
