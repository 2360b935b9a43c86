#pragma once

#include <string>
#include <vector>

#include "reports/html/charts/scale.hpp"
#include "reports/html/markup.hpp"

// What the charts share: shapes, axes and the figure around them. Lengths are in SVG's units, and y grows downwards.

namespace attnparity::html {

struct Box {
  double left;
  double top;
  double right;
  double bottom;
};

/// Of the data. A figure adds room around it for the axes.
inline constexpr Box plot_area{64, 12, 460, 212};

Markup rectangle(const std::string& classes, const Box& box, const Markup& on_hover = {});
Markup path(const std::string& classes, const std::string& steps);
/// "M1 2L3 4", for a path.
std::string through(const std::vector<Point>& points);
/// Centred on `at`, unless its class is "end".
Markup label(const std::string& classes, const Point& at, const std::string& text);

/// The class that gives a series its colour and dash.
std::string series_class(Index series);
/// The series' own shape, or a "!" if `value` has no place on an axis.
Markup marker(Index series, const Point& at, double value);
/// Six digits, for a value on hover.
std::string precise(double value);

enum class Gridlines { off, on };
Markup x_axis(const Box& area, const std::string& title, const std::vector<Tick>& ticks, Gridlines gridlines);
Markup y_axis(const Box& area, const std::string& title, const std::vector<Tick>& ticks, Gridlines gridlines);

/// `sample` is drawn in a box of `width` by 12.
Markup key_entry(double width, const Markup& sample, const std::string& name);
Markup figure(const std::string& title, const Box& area, const Markup& drawing, const Markup& key = {});

}  // namespace attnparity::html
