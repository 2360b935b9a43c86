#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "framework/base/core/words.hpp"
#include "reports/html/charts.hpp"
#include "reports/html/charts/canvas.hpp"
#include "reports/html/layout.hpp"

namespace attnparity::html {
namespace {

constexpr Index most_intervals = 24;
constexpr double interval_height = 24;
constexpr Index widest_bar_name = 28;
constexpr double room_for_names = 185;

Markup draw_interval(const Interval& interval, const Scale& x, const Box& row) {
  const double y = (row.top + row.bottom) / 2;
  const auto [left, right] = std::minmax({x(interval.low), x(interval.high)});
  const std::string values = fmt::format("{}: {} (bar from {} to {})", short_name(interval.name),
                                         precise(interval.value), precise(interval.low), precise(interval.high));
  return label("end", {row.left - 8, y}, short_name(interval.name, widest_bar_name)) +
         rectangle("band s0", {left, y - 5, right, y + 5}) + marker(0, {x(interval.value), y}, interval.value) +
         rectangle("probe", {0, row.top, row.right, row.bottom}, values);
}

Markup upright_limit(double x, const Box& area) { return path("limit", through({{x, area.top}, {x, area.bottom}})); }

}  // namespace

Markup draw(const IntervalChart& chart) {
  const auto intervals = chart.intervals | std::views::take(most_intervals);
  if (intervals.empty()) return {};
  std::vector<double> values;
  for (const Interval& interval : intervals) values.insert(values.end(), {interval.value, interval.low, interval.high});
  if (chart.reference) values.push_back(*chart.reference);
  const Box area{room_for_names, plot_area.top, plot_area.right,
                 plot_area.top + interval_height * std::ssize(intervals)};
  const Scale x(chart.axis, values, area.left, area.right);
  Markup drawing = x_axis(area, chart.axis.title, x.ticks(), Gridlines::on);
  if (chart.reference) drawing += upright_limit(x(*chart.reference), area);
  for (double top = area.top; const Interval& interval : intervals) {
    drawing += draw_interval(interval, x, {area.left, top, area.right, top + interval_height});
    top += interval_height;
  }
  return figure(chart.title, area, drawing, omitted(std::ssize(chart.intervals) - most_intervals, "row"));
}

Markup draw(const Histogram& histogram) {
  std::vector<double> counts;
  double total = 0;
  for (const Bin& bin : histogram.bins) total += counts.emplace_back(bin.count);
  if (total <= 0) return {};
  const Scale y({"", Spacing::log, {0, 1}}, counts, plot_area.bottom, plot_area.top);
  const double width = (plot_area.right - plot_area.left) / std::ssize(counts);
  std::vector<Tick> ticks;
  Markup bars;
  for (Index i = 0; i < std::ssize(counts); ++i) {
    const Bin& bin = histogram.bins[i];
    const double left = plot_area.left + width * i;
    ticks.push_back({left + width / 2, bin.label});
    if (histogram.limit == i) bars += upright_limit(left, plot_area);
    bars += rectangle(histogram.limit && i >= *histogram.limit ? "h6" : "h4",
                      {left + 2, y(counts[i]), left + width - 2, plot_area.bottom});
    bars +=
        rectangle("probe", {left, plot_area.top, left + width, plot_area.bottom},
                  fmt::format("{}: {} ({})", bin.range, counted(bin.count, "element"), percentage(counts[i] / total)));
  }
  return figure(histogram.title, plot_area,
                y_axis(plot_area, "elements (log scale)", y.ticks(), Gridlines::on) + bars +
                    x_axis(plot_area, histogram.x_title, ticks, Gridlines::off));
}

}  // namespace attnparity::html
