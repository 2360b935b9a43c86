#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <ranges>
#include <tuple>

#include "framework/core/words.hpp"
#include "framework/report/names.hpp"
#include "framework/tolerance/advice.hpp"
#include "reports/html/layout.hpp"
#include "reports/html/sections.hpp"
#include "reports/summary.hpp"
#include "reports/text.hpp"

namespace attnparity::html {
namespace {

constexpr Index most_comparisons = 12;
constexpr Index most_rows = 128;
constexpr Index most_faults = 64;

/// They hold at every layer, in the mode of the first.
Markup lines_to_copy(const Group<Tolerance>& layers) {
  const Tolerance& first = *layers.front();
  double atol = 0;
  double rtol = 0;
  for (const Tolerance* layer : layers) {
    if (layer->mode != first.mode) continue;
    atol = worse(atol, layer->atol);
    rtol = worse(rtol, layer->rtol);
  }
  const bool against_fp64 = first.b == reference_name;
  return remark("Here expected is " + (against_fp64 ? "fp64 attention, rounded to the inputs' dtype or not" : first.b) +
                ".") +
         line_to_copy(fmt::format("torch.testing.assert_close(actual, expected, atol={:g}, rtol={:g}{})", atol, rtol,
                                  against_fp64 ? ", check_dtype=False" : "")) +
         line_to_copy(
             fmt::format("CHECK_THAT(actual, Catch::Matchers::WithinAbs(expected, {:g} + {:g} * std::abs(expected)));",
                         atol, rtol));
}

Markup faults_let_through(const Tolerance& tolerance) {
  if (tolerance.faults_judged_wrong.value_or(0) == 0) return {};
  const std::vector<std::string>& missed = tolerance.faults_let_through;
  return paragraph(fmt::format("At layer {} it lets through {} of the {} that the full judge fails{} {}",
                               tolerance.layer, missed.size(), counted(*tolerance.faults_judged_wrong, "faulty kernel"),
                               missed.empty() ? "." : ":", fmt::join(missed | std::views::take(most_faults), ", "))) +
         omitted(std::ssize(missed) - most_faults, "faulty kernel");
}

Markup needed(const Tolerance& tolerance) {
  if (!tolerance.needed_atol) return "-";
  const Markup figure = short_number(*tolerance.needed_atol);
  return *tolerance.needed_atol <= tolerance.atol ? figure : alarming(figure);
}

Markup layer_table(const Group<Tolerance>& layers) {
  Table table{{"mode", "layer", "rtol", "atol", "atol that these outputs need"}};
  for (const Tolerance* layer : layers | std::views::take(most_rows)) {
    table.rows.push_back({std::string(mode_names[static_cast<std::size_t>(layer->mode)]), std::to_string(layer->layer),
                          fmt::format("{:g}", layer->rtol), fmt::format("{:g}", layer->atol), needed(*layer)});
  }
  const Markup figures = draw(table) + omitted(std::ssize(layers) - most_rows, "row");
  return layers.size() > 1 ? folded("Tolerances by layer", figures, Fold::closed) : figures;
}

}  // namespace

Markup tolerances_section(const Report& report) {
  const auto comparisons = group_by(all_of(report.tolerances), [](const Tolerance& tolerance) {
    return std::tie(tolerance.case_name, tolerance.a, tolerance.b, tolerance.tensor);
  });
  Markup details;
  for (const Group<Tolerance>& layers : comparisons | std::views::take(most_comparisons)) {
    const Tolerance& first = *layers.front();
    const Markup title =
        fmt::format("{} against {}, {} ", short_name(first.a), short_name(first.b), short_name(first.tensor));
    details += folded(title + styled("span", "faint", short_name(first.case_name)),
                      lines_to_copy(layers) + faults_let_through(first) + layer_table(layers),
                      details.empty() ? Fold::open : Fold::closed);
  }
  return section("Tolerances to copy",
                 "For a unit test that gives both sides the same inputs. One click selects a line.",
                 details + omitted(std::ssize(comparisons) - most_comparisons, "comparison"));
}

}  // namespace attnparity::html
