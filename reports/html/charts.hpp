#pragma once

#include <optional>
#include <string>
#include <vector>

#include "framework/base/core/index.hpp"
#include "reports/html/markup.hpp"

// Figures in inline SVG, with their values on hover. They take any numbers: NaN and infinity are shown as "!" at the
// end of their axis. A figure's size has a limit, and one without data is empty.

namespace attnparity::html {

/// `whole` has its ticks at whole numbers. `log` keeps a place of its own for 0.
enum class Spacing { linear, whole, log };

struct Axis {
  std::string title;
  Spacing spacing = Spacing::linear;
  std::vector<double> also_spans = {};  ///< Values that it must reach besides the data.
};

struct Point {
  double x;
  double y;
};

/// Each has a colour, a dash and a marker of its own, by its position among the lines.
struct Line {
  std::string name;
  std::vector<Point> points = {};
};

struct Spread {
  double x;
  double low;
  double high;
};

struct Band {
  std::string name;
  std::vector<Spread> spreads = {};
  std::optional<Index> line = {};  ///< Whose colour it takes; otherwise it is grey.
};

/// A long line is thinned, but keeps its peaks and dips.
struct LineChart {
  static constexpr Index most_lines = 8;  ///< And as many bands.
  std::string title;
  Axis x;
  Axis y;
  std::vector<Line> lines = {};
  std::vector<Band> bands = {};
};

/// A marker at `value`, on a bar from `low` to `high`.
struct Interval {
  std::string name;
  double value;
  double low;
  double high;
};

struct IntervalChart {
  std::string title;
  Axis axis;
  std::vector<Interval> intervals = {};
  std::optional<double> reference = {};  ///< A dashed line across all of them.
};

struct Bin {
  std::string label;  ///< A few letters, under the bar.
  std::string range;  ///< In words, on hover.
  Index count;
};

/// Counts of elements, on a logarithmic axis so that a single outlier shows.
struct Histogram {
  std::string title;
  std::string x_title;
  std::vector<Bin> bins = {};
  std::optional<Index> limit = {};  ///< The first bin beyond a limit, which is drawn as a line.
};

/// From the faintest to the strongest. `alarm` stands apart, and bears a cross.
enum class Shade { none, faint, light, medium, strong, full, alarm };

struct Cell {
  Shade shade;
  std::string text;
  bool operator==(const Cell&) const = default;
};

struct GridAxis {
  std::string title;
  Index per_cell;
  std::optional<Index> length = {};  ///< Where the last cell ends, if that is known.
};

struct HeatMap {
  static constexpr Index most_cells = 40;  ///< Along each side.
  std::string title;
  GridAxis x;
  GridAxis y;
  std::vector<Cell> key = {};
  std::vector<std::vector<Cell>> rows = {};  ///< From the top.
};

Markup draw(const LineChart& chart);
Markup draw(const IntervalChart& chart);
Markup draw(const Histogram& histogram);
Markup draw(const HeatMap& map);

}  // namespace attnparity::html
