#include <fmt/format.h>
#include <fmt/ranges.h>

#include <ranges>

#include "framework/record/names.hpp"
#include "reports/html/layout.hpp"
#include "reports/html/sections.hpp"
#include "reports/text.hpp"
#include "reports/tolerance_summary.hpp"

namespace attnparity::html {
namespace {

constexpr Index most_comparisons = 12;
constexpr Index most_tolerance_rows = 128;
constexpr Index most_faults = 64;

Markup lines_to_copy(const Tolerance& tolerance) {
  Markup lines = remark("Here expected is " + describe_expected(tolerance) + ".");
  for (const std::string& line : lines_to_paste(tolerance)) lines += line_to_copy(line);
  return lines;
}

Markup faults_let_through(const Tolerance& tolerance) {
  const std::string misses = describe_misses(tolerance);
  if (misses.empty()) return {};
  const std::vector<std::string>& missed = tolerance.faults_let_through;
  return paragraph(fmt::format("At layer {} it {} {}", tolerance.layer, misses,
                               fmt::join(missed | std::views::take(most_faults), ", "))) +
         omitted(std::ssize(missed) - most_faults, "faulty kernel");
}

Markup needed(const Tolerance& tolerance) {
  if (!tolerance.needed_atol) return "-";
  const Markup figure = short_number(*tolerance.needed_atol);
  return is_met(tolerance) ? figure : alarming(figure);
}

Markup layer_table(const Group<Tolerance>& layers) {
  Table table{{"mode", "layer", "rtol", "atol", "atol that these outputs need"}};
  for (const Tolerance* layer : layers | std::views::take(most_tolerance_rows)) {
    table.rows.push_back({mode_name(layer->mode), std::to_string(layer->layer), fmt::format("{:g}", layer->rtol),
                          fmt::format("{:g}", layer->atol), needed(*layer)});
  }
  const Markup figures = draw(table) + omitted(std::ssize(layers) - most_tolerance_rows, "row");
  return layers.size() > 1 ? folded("Tolerances by layer", figures, Fold::closed) : figures;
}

}  // namespace

Markup tolerances_section(const Report& report) {
  const auto comparisons = tolerance_series(report);
  Markup details;
  for (const Group<Tolerance>& layers : comparisons | std::views::take(most_comparisons)) {
    const Tolerance& first = *layers.front();
    const Markup title =
        fmt::format("{} against {}, {} ", short_name(first.a), short_name(first.b), short_name(first.tensor.name()));
    details += folded(title + styled("span", "faint", short_name(first.case_name)),
                      lines_to_copy(widest(layers)) + faults_let_through(first) + layer_table(layers),
                      details.empty() ? Fold::open : Fold::closed);
  }
  return section("Tolerances to copy",
                 "For a unit test that gives both sides the same inputs. One click selects a line.",
                 details + omitted(std::ssize(comparisons) - most_comparisons, "comparison"));
}

}  // namespace attnparity::html
