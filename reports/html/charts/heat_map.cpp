#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <ranges>

#include "reports/html/charts.hpp"
#include "reports/html/charts/canvas.hpp"

namespace attnparity::html {
namespace {

constexpr Index most_ticks = 8;
constexpr Index most_seams = 20;  // More would hide the cells.
constexpr double tallest_cell = 100;

/// Cells along one side. Indices are doubles, as a product of two numbers from a file may not fit an Index.
class Side {
 public:
  Side(const GridAxis& axis, Index cells, double from, double to)
      : title_(axis.title), cells_(cells), per_cell_(std::max<Index>(axis.per_cell, 1)), from_(from), to_(to) {
    const double most = per_cell_ * cells;
    end_is_known_ = per_cell_ == 1 || axis.length;
    length_ = std::clamp<double>(axis.length.value_or(0) > 0 ? *axis.length : most, most - per_cell_, most);
    length_ = std::max(length_, 1.0);
  }

  Index cells() const { return cells_; }
  /// The position at which `cell` begins.
  double edge(Index cell) const { return std::lerp(from_, to_, first_index(cell) / length_); }

  /// "key 64 to 127", for the cells [begin, end).
  std::string describe(Index begin, Index end) const {
    const double first = first_index(begin);
    const double last = first_index(end) - 1;
    if (end == cells_ && !end_is_known_) return fmt::format("{} {:.0f} to the last", title_, first);
    return last > first ? fmt::format("{} {:.0f} to {:.0f}", title_, first, last)
                        : fmt::format("{} {:.0f}", title_, first);
  }

  /// At the edge of a cell, or in its middle if it stands for one index.
  std::vector<Tick> ticks() const {
    std::vector<Tick> ticks;
    for (Index cell = 0; cell < cells_; cell += ceil_div(cells_, most_ticks)) {
      const double position = per_cell_ == 1 ? (edge(cell) + edge(cell + 1)) / 2 : edge(cell);
      ticks.push_back({position, fmt::format("{:.7g}", first_index(cell))});
    }
    return ticks;
  }

 private:
  double first_index(Index cell) const { return std::min(per_cell_ * cell, length_); }

  std::string title_;
  Index cells_;
  double per_cell_;
  double from_;
  double to_;
  double length_;
  bool end_is_known_;
};

Markup draw_cell(Shade shade, const Box& box, const Markup& on_hover) {
  Markup cell = rectangle(fmt::format("h{}", static_cast<int>(shade)), box, on_hover);
  if (shade == Shade::alarm) cell += label("sign", {(box.left + box.right) / 2, (box.top + box.bottom) / 2}, "×");
  return cell;
}

/// Equal neighbours make one rectangle, unless each needs its cross.
Markup draw_row(const std::vector<Cell>& cells, Index row, const Side& x, const Side& y) {
  const Index size = std::min(std::ssize(cells), HeatMap::most_cells);
  Markup drawing;
  for (Index begin = 0, end = 0; begin < size; begin = end) {
    const Cell& cell = cells[begin];
    ++end;
    while (end < size && cells[end] == cell && cell.shade != Shade::alarm) ++end;
    drawing += draw_cell(cell.shade, {x.edge(begin), y.edge(row), x.edge(end), y.edge(row + 1)},
                         fmt::format("{}, {}: {}", y.describe(row, row + 1), x.describe(begin, end), cell.text));
  }
  return drawing;
}

Markup draw_seams(const Box& area, const Side& x, const Side& y) {
  if (std::max(x.cells(), y.cells()) > most_seams) return {};
  std::string steps;
  for (Index i = 1; i < x.cells(); ++i) steps += through({{x.edge(i), area.top}, {x.edge(i), area.bottom}});
  for (Index i = 1; i < y.cells(); ++i) steps += through({{area.left, y.edge(i)}, {area.right, y.edge(i)}});
  return path("seams", steps);
}

}  // namespace

Markup draw(const HeatMap& map) {
  const Index rows = std::min(std::ssize(map.rows), HeatMap::most_cells);
  Index columns = 0;
  for (const auto& row : map.rows | std::views::take(rows)) {
    columns = std::max(columns, std::min(std::ssize(row), HeatMap::most_cells));
  }
  if (columns == 0) return {};
  Box area = plot_area;
  area.bottom = std::min(area.bottom, area.top + tallest_cell * rows);
  if (map.x.length && map.x.length == map.y.length) area.bottom = area.top + area.right - area.left;
  const Side x(map.x, columns, area.left, area.right);
  const Side y(map.y, rows, area.top, area.bottom);
  Markup cells;
  for (Index row = 0; row < rows; ++row) cells += draw_row(map.rows[row], row, x, y);
  Markup key;
  for (const Cell& entry : map.key) key += key_entry(14, draw_cell(entry.shade, {0, 0, 14, 12}, {}), entry.text);
  return figure(map.title, area,
                styled("g", "cells", cells + draw_seams(area, x, y)) +
                    y_axis(area, map.y.title, y.ticks(), Gridlines::off) +
                    x_axis(area, map.x.title, x.ticks(), Gridlines::off),
                key);
}

}  // namespace attnparity::html
