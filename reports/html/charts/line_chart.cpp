#include <algorithm>
#include <cmath>
#include <span>

#include "reports/html/charts.hpp"
#include "reports/html/charts/canvas.hpp"
#include "reports/html/layout.hpp"
#include "reports/summary.hpp"

namespace attnparity::html {
namespace {

constexpr Index most_stretches = 200;  // Two units of width each.
constexpr Index most_markers = 24;
constexpr Index most_probes = 64;
constexpr Index widest_name = 40;

/// At most `most` runs of neighbours.
template <class T>
std::vector<std::span<const T>> stretches(const std::vector<T>& items, Index most) {
  std::vector<std::span<const T>> parts;
  const Index size = std::ssize(items);
  const Index step = ceil_div(size, most);
  for (Index at = 0; at < size; at += step) parts.push_back(std::span(items).subspan(at, std::min(step, size - at)));
  return parts;
}

bool is_off_scale(const Point& point) { return !std::isfinite(point.y); }

/// Without what has no place along x, and in its order.
LineChart tidied(LineChart chart) {
  const auto tidy = []<class T>(std::vector<T>& items) {
    std::erase_if(items, [](const T& item) { return !std::isfinite(item.x); });
    std::ranges::stable_sort(items, {}, &T::x);
  };
  chart.lines.resize(std::min(std::ssize(chart.lines), LineChart::most_lines));
  chart.bands.resize(std::min(std::ssize(chart.bands), LineChart::most_lines));
  for (Line& line : chart.lines) tidy(line.points);
  for (Band& band : chart.bands) tidy(band.spreads);
  std::erase_if(chart.bands, [](const Band& band) { return band.spreads.empty(); });
  return chart;
}

struct Coordinates {
  std::vector<double> xs;  ///< Each once, ascending.
  std::vector<double> ys;
};

Coordinates coordinates_of(const LineChart& chart) {
  Coordinates all;
  for (const Line& line : chart.lines) {
    for (const auto& [x, y] : line.points) {
      all.xs.push_back(x);
      all.ys.push_back(y);
    }
  }
  for (const Band& band : chart.bands) {
    for (const auto& [x, low, high] : band.spreads) {
      all.xs.push_back(x);
      all.ys.insert(all.ys.end(), {low, high});
    }
  }
  std::ranges::sort(all.xs);
  all.xs.erase(std::ranges::unique(all.xs).begin(), all.xs.end());
  return all;
}

std::string band_class(const Band& band) { return band.line ? "band " + series_class(*band.line) : "band"; }

Markup draw_band(const Band& band, const Scale& x, const Scale& y) {
  std::vector<Point> outline;
  std::vector<Point> lower_edge;
  for (const auto stretch : stretches(band.spreads, most_stretches)) {
    Spread envelope = stretch.front();
    for (const Spread& spread : stretch) {
      envelope.low = std::min(envelope.low, spread.low);
      envelope.high = worse(envelope.high, spread.high);
    }
    outline.push_back({x(envelope.x), y(envelope.high)});
    lower_edge.push_back({x(envelope.x), y(envelope.low)});
  }
  outline.insert(outline.end(), lower_edge.rbegin(), lower_edge.rend());
  return path(band_class(band), through(outline) + 'z');
}

Markup draw_line(const Line& line, Index series, const Scale& x, const Scale& y) {
  std::string steps;
  std::vector<Point> unbroken;
  for (const auto stretch : stretches(line.points, most_stretches)) {
    if (std::ranges::any_of(stretch, is_off_scale)) {
      steps += through(unbroken);
      unbroken.clear();
      continue;
    }
    auto [first, second] = std::ranges::minmax(stretch, {}, &Point::y);
    if (second.x < first.x) std::swap(first, second);
    unbroken.push_back({x(first.x), y(first.y)});
    if (stretch.size() > 1) unbroken.push_back({x(second.x), y(second.y)});
  }
  Markup drawing = path("line " + series_class(series), steps + through(unbroken));
  for (const auto stretch : stretches(line.points, most_markers)) {
    const auto off_scale = std::ranges::find_if(stretch, is_off_scale);
    const Point& point = off_scale != stretch.end() ? *off_scale : stretch.front();
    drawing += marker(series, {x(point.x), y(point.y)}, point.y);
  }
  return drawing;
}

Markup values_at(const LineChart& chart, double x) {
  Markup text = chart.x.title + " " + precise(x);
  for (const Line& line : chart.lines) {
    const auto point = std::ranges::find(line.points, x, &Point::x);
    if (point == line.points.end()) continue;
    text += line_break() + short_name(line.name, widest_name) + ": " + precise(point->y);
  }
  for (const Band& band : chart.bands) {
    const auto spread = std::ranges::find(band.spreads, x, &Spread::x);
    if (spread == band.spreads.end()) continue;
    text += line_break() + short_name(band.name, widest_name) + ": " + precise(spread->low) + " to " +
            precise(spread->high);
  }
  return text;
}

/// Unseen columns side by side, each of which shows all the values at its x.
Markup draw_probes(const LineChart& chart, const std::vector<double>& xs, const Scale& x) {
  const auto columns = stretches(xs, most_probes);
  Markup probes;
  Box box = plot_area;
  for (std::size_t i = 0; i < columns.size(); ++i) {
    const double at = columns[i].front();
    box.right = i + 1 < columns.size() ? (x(at) + x(columns[i + 1].front())) / 2 : plot_area.right;
    probes += rectangle("probe", box, values_at(chart, at));
    box.left = box.right;
  }
  return probes;
}

Markup draw_key(const LineChart& chart, const std::vector<double>& ys) {
  Markup key;
  for (Index i = 0; i < std::ssize(chart.lines); ++i) {
    if (chart.lines[i].points.empty()) continue;
    key += key_entry(30, path("line " + series_class(i), "M0 6h30") + marker(i, {15, 6}, 0), chart.lines[i].name);
  }
  for (const Band& band : chart.bands) key += key_entry(20, rectangle(band_class(band), {0, 0, 20, 12}), band.name);
  if (std::ranges::all_of(ys, [](double y) { return std::isfinite(y); })) return key;
  return key + key_entry(8, label("off-scale", {4, 6}, "!"), "NaN or infinity");
}

}  // namespace

Markup draw(const LineChart& chart) {
  const LineChart shown = tidied(chart);
  const auto [xs, ys] = coordinates_of(shown);
  if (xs.empty()) return {};
  const Scale x(shown.x, xs, plot_area.left + 8, plot_area.right - 8);
  const Scale y(shown.y, ys, plot_area.bottom, plot_area.top);
  Markup drawing = y_axis(plot_area, shown.y.title, y.ticks(), Gridlines::on) +
                   x_axis(plot_area, shown.x.title, x.ticks(), Gridlines::off);
  for (const Band& band : shown.bands) drawing += draw_band(band, x, y);
  for (Index i = 0; i < std::ssize(shown.lines); ++i) drawing += draw_line(shown.lines[i], i, x, y);
  return figure(shown.title, plot_area, drawing + draw_probes(shown, xs, x),
                draw_key(shown, ys) + omitted(std::ssize(chart.lines) - LineChart::most_lines, "line"));
}

}  // namespace attnparity::html
