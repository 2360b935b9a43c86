#include "reports/html/charts/canvas.hpp"

#include <fmt/format.h>

#include <array>
#include <cmath>

#include "reports/html/layout.hpp"

namespace attnparity::html {
namespace {

/// Edges are rounded before they are subtracted, or a gap could show between neighbours.
double snapped(double position) { return std::round(10 * position) / 10; }

std::string units(double length) { return fmt::format("{:g}", snapped(length)); }

}  // namespace

Markup rectangle(const std::string& classes, const Box& box, const Markup& on_hover) {
  return element("rect",
                 {{"class", classes},
                  {"x", units(box.left)},
                  {"y", units(box.top)},
                  {"width", units(snapped(box.right) - snapped(box.left))},
                  {"height", units(snapped(box.bottom) - snapped(box.top))}},
                 on_hover.empty() ? Markup() : element("title", on_hover));
}

Markup path(const std::string& classes, const std::string& steps) {
  return steps.empty() ? Markup() : element("path", {{"class", classes}, {"d", steps}}, {});
}

std::string through(const std::vector<Point>& points) {
  std::string steps;
  for (const auto& [x, y] : points) steps += fmt::format("{}{} {}", steps.empty() ? 'M' : 'L', units(x), units(y));
  return steps;
}

Markup label(const std::string& classes, const Point& at, const std::string& text) {
  return element("text", {{"class", classes}, {"x", units(at.x)}, {"y", units(at.y)}}, text);
}

std::string series_class(Index series) { return fmt::format("s{}", series % LineChart::most_lines); }

Markup marker(Index series, const Point& at, double value) {
  constexpr std::array<const char*, LineChart::most_lines> shapes{"m-3 0a3 3 0 1 0 6 0a3 3 0 1 0-6 0",  // circle
                                                                  "m-3-3h6v6h-6z",                      // square
                                                                  "m0-4l4 7h-8z",                       // triangle
                                                                  "m0-4l4 4l-4 4l-4-4z",                // diamond
                                                                  "m0 4l4-7h-8z",        // triangle, pointing down
                                                                  "m-4 0h8m-4-4v8",      // plus
                                                                  "m-3-3l6 6m0-6l-6 6",  // cross
                                                                  "m4 0l-7 4v-8z"};      // triangle, pointing right
  if (!std::isfinite(value)) return label("off-scale", at, "!");
  return path("marker " + series_class(series), through({at}) + shapes[series % LineChart::most_lines]);
}

std::string precise(double value) { return std::isnan(value) ? "NaN" : fmt::format("{:.6g}", value); }

Markup x_axis(const Box& area, const std::string& title, const std::vector<Tick>& ticks, Gridlines gridlines) {
  Markup labels = label("title", {(area.left + area.right) / 2, area.bottom + 32}, title);
  std::string grid;
  std::string rule = through({{area.left, area.bottom}, {area.right, area.bottom}});
  for (const auto& [x, text] : ticks) {
    if (gridlines == Gridlines::on) grid += through({{x, area.top}, {x, area.bottom}});
    rule += through({{x, area.bottom}, {x, area.bottom + 4}});
    labels += label("", {x, area.bottom + 14}, text);
  }
  return path("grid", grid) + path("axis", rule) + labels;
}

Markup y_axis(const Box& area, const std::string& title, const std::vector<Tick>& ticks, Gridlines gridlines) {
  Markup labels =
      element("g", {{"transform", "rotate(-90)"}}, label("title", {-(area.top + area.bottom) / 2, 7}, title));
  std::string grid;
  for (const auto& [y, text] : ticks) {
    grid += through({{area.left - 4, y}, {gridlines == Gridlines::on ? area.right : area.left, y}});
    labels += label("end", {area.left - 7, y}, text);
  }
  return path("grid", grid) + labels;
}

Markup key_entry(double width, const Markup& sample, const std::string& name) {
  const Markup picture =
      element("svg", {{"viewBox", fmt::format("0 0 {} 12", width)}, {"aria-hidden", "true"}}, sample);
  return element("span", picture + short_name(name));
}

Markup figure(const std::string& title, const Box& area, const Markup& drawing, const Markup& key) {
  const std::string view = fmt::format("0 0 {} {}", plot_area.right + 16, units(area.bottom + 42));
  const Markup picture = element("svg", {{"viewBox", view}, {"role", "img"}, {"aria-label", title}}, drawing);
  return element("figure", element("figcaption", title) + picture + styled("div", "key", key));
}

}  // namespace attnparity::html
