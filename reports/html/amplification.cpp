#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <ranges>

#include "framework/base/core/words.hpp"
#include "reports/html/charts.hpp"
#include "reports/html/layout.hpp"
#include "reports/html/sections.hpp"
#include "reports/result_summary.hpp"
#include "reports/text.hpp"

namespace attnparity::html {
namespace {

constexpr Index most_stacks = 3;

LineChart error_chart(const char* title) {
  return {title, {"layer", Spacing::whole}, {"rel L2 error (log scale)", Spacing::log}};
}

auto shown_curves(const Amplification& stack) { return stack.curves | std::views::take(LineChart::most_lines); }

LineChart isolated_chart(const Amplification& stack, const Report& report) {
  LineChart chart = error_chart("Isolated: what one layer adds, on the same Q, K and V");
  for (const Curve& curve : shown_curves(stack)) {
    Line line{curve.backend};
    for (const Result& result : report.results) {
      if (result.case_name != stack.case_name || result.backend != curve.backend || result.tensor != Role::out)
        continue;
      if (result.stats.elements == 0) continue;
      // Stats leave out the elements that are not finite, which must not look like a small error.
      line.points.push_back(
          {static_cast<double>(result.layer), result.stats.non_finite > 0 ? NAN : result.stats.rel_l2});
    }
    chart.lines.push_back(line);
  }
  return chart;
}

LineChart propagated_chart(const Amplification& stack) {
  LineChart chart = error_chart("Propagated: each backend feeds its own next layer");
  for (const Curve& curve : shown_curves(stack)) {
    Line line{curve.backend};
    for (const double error : curve.rel_l2) line.points.push_back({static_cast<double>(line.points.size()), error});
    chart.lines.push_back(line);
  }
  Band band{"noise band"};
  for (std::size_t layer = 0; layer < std::min(stack.band_low.size(), stack.band_high.size()); ++layer) {
    band.spreads.push_back({static_cast<double>(layer), stack.band_low[layer], stack.band_high[layer]});
  }
  chart.bands.push_back(band);
  return chart;
}

void span_errors_of(const LineChart& chart, Axis& axis) {
  for (const Line& line : chart.lines) {
    for (const Point& point : line.points) axis.also_spans.push_back(point.y);
  }
  for (const Band& band : chart.bands) {
    for (const Spread& spread : band.spreads) axis.also_spans.insert(axis.also_spans.end(), {spread.low, spread.high});
  }
}

Markup outcome_table(const Amplification& stack) {
  const bool has_loss = !std::isnan(stack.reference_loss);
  Table table{{"backend", "noise band", has_loss ? "logits: rel L2 error" : "output: rel L2 error"}, 2};
  if (has_loss) table.titles.emplace_back("loss: difference from fp64");
  for (const Curve& curve : shown_curves(stack)) {
    Markup place = stack.band_high.empty() ? "-" : "never above it";
    if (curve.leaves_band_at)
      place = styled("b", "doubtful", fmt::format("above it at layer {}", *curve.leaves_band_at));
    const auto [output, loss] = outcome_of(curve, stack);
    table.rows.push_back({short_name(curve.backend), place, output.empty() ? "-" : output});
    if (has_loss) table.rows.back().emplace_back(loss.empty() ? "-" : loss);
  }
  return draw(table) + omitted(std::ssize(stack.curves) - LineChart::most_lines, "curve");
}

Markup band_remark(const Amplification& stack) {
  if (stack.band_high.empty()) return {};
  if (std::isnan(stack.reference_loss))
    return remark(fmt::format("The band is from {} that only round.", counted(stack.noise_stacks, "stack")));
  return remark(fmt::format(
      "The band is from {} that only round. Their largest loss difference, {}, is a sample and not a limit.",
      counted(stack.noise_stacks, "stack"), short_number(stack.band_loss_difference)));
}

}  // namespace

Markup amplification_section(const Report& report) {
  Markup stacks;
  for (const Amplification& stack : report.amplifications | std::views::take(most_stacks)) {
    LineChart isolated = isolated_chart(stack, report);
    LineChart propagated = propagated_chart(stack);
    if (stack.is_between_runs) {
      return section("Amplification", "The difference of each layer's attention between the two runs.",
                     side_by_side(draw(propagated)));
    }
    span_errors_of(isolated, propagated.y);
    span_errors_of(propagated, isolated.y);
    if (report.amplifications.size() > 1) stacks += element("h3", stack.case_name);
    stacks += side_by_side(draw(isolated) + draw(propagated)) + outcome_table(stack) + band_remark(stack);
  }
  return section("Amplification", "The error of each layer's attention against fp64. Both charts have the same scale.",
                 stacks + omitted(std::ssize(report.amplifications) - most_stacks, "stack"));
}

}  // namespace attnparity::html
