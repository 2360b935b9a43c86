#include <fmt/format.h>

#include <algorithm>
#include <ranges>
#include <tuple>

#include "framework/record/names.hpp"
#include "reports/backend_summary.hpp"
#include "reports/html/layout.hpp"
#include "reports/html/sections.hpp"
#include "reports/summary.hpp"
#include "reports/text.hpp"

namespace attnparity::html {
namespace {

constexpr Index most_summaries = 60;
constexpr Index most_columns = 10;
constexpr Index most_cells = 1000;
constexpr Index most_tensors = 5;
constexpr Index widest_title = 36;

Markup meter(double budget_used) {
  if (!(budget_used <= 1)) return alarming(budget_figure(budget_used));
  const std::string fill = fmt::format("--used:{:.0f}%", 100 * std::max(budget_used, 0.0));
  return element("span", {{"class", "meter"}, {"style", fill}}, budget_figure(budget_used));
}

std::vector<Markup> summary_row(const BackendSummary& summary) {
  const Result& first = *summary.first;
  const std::string passed = passed_figure(summary);
  std::vector<Markup> row{short_name(first.backend), short_name(first.tensor.name()), short_name(first.device),
                          short_name(first.profile), summary.failed > 0 ? alarming(passed) : passed};
  for (const Markup& figure : std::initializer_list<Markup>{short_number(summary.max_abs), short_number(summary.rel_l2),
                                                            row_ulp_figure(summary), meter(summary.budget_used)}) {
    row.push_back(summary.judged > 0 ? figure : "-");
  }
  return row;
}

Markup summary_table(const Report& report) {
  const std::vector<BackendSummary> summaries = summarise_backends(report);
  Table table{{"backend", "tensor", "ran on", "profile", "passed", "max abs", "rel L2", "row ULP", "budget"}, 4};
  for (const auto& summary : summaries | std::views::take(most_summaries)) table.rows.push_back(summary_row(summary));
  return draw(table) + omitted(std::ssize(summaries) - most_summaries, "row");
}

int urgency(const Result* result) {
  if (is_failure(*result)) return 3;
  if (result->verdict == Verdict::inconclusive) return 2;
  return result->verdict == Verdict::pass ? 1 : 0;
}

const Result& most_urgent(const Group<Result>& results) {
  return **std::ranges::max_element(
      results, {}, [](const Result* result) { return std::tuple(urgency(result), result->stats.budget_used); });
}

void put_urgent_first(std::vector<Group<Result>>& groups) {
  std::ranges::stable_sort(groups, std::greater{}, [](const auto& group) { return urgency(&most_urgent(group)); });
}

Markup cell_figure(const Result& result) {
  if (result.verdict == Verdict::pass) return meter(result.stats.budget_used);
  if (result.verdict != Verdict::fail || result.stats.budget_used <= 1) return badge(result.verdict);
  return alarming(short_name(result.tensor.name(), widest_title) + " " + budget_figure(result.stats.budget_used));
}

/// The most urgent of one backend's tensors at one place, and all of them on hover.
Markup cell(const Group<Result>& place, const std::string& backend) {
  Group<Result> tensors = place;
  std::erase_if(tensors, [&](const Result* result) { return result->backend != backend; });
  if (tensors.empty()) return "-";
  Markup on_hover;
  for (const Result* result : tensors | std::views::take(most_tensors)) {
    if (!on_hover.empty()) on_hover += line_break();
    on_hover += fmt::format("{}: {}", short_name(result->tensor.name(), widest_title), verdict_name(result->verdict));
    if (!was_judged(*result)) continue;
    on_hover += fmt::format(", budget {}, max abs {}", budget_figure(result->stats.budget_used),
                            short_number(result->stats.max_abs));
  }
  return element("span", {{"title", on_hover}}, cell_figure(most_urgent(tensors)));
}

Markup place_table(const Report& report, const std::vector<Result>& results) {
  auto places =
      group_by(all_of(results), [](const Result& result) { return std::tie(result.case_name, result.layer); });
  if (places.size() < 2) return {};
  auto backends = by_backend(all_of(results));
  put_urgent_first(backends);
  const auto columns = backends | std::views::take(most_columns);
  const Index most_rows = most_cells / std::ssize(columns);
  if (report.gate || std::ssize(places) > most_rows) put_urgent_first(places);
  const bool by_layer =
      std::ranges::count(results, results.front().case_name, &Result::case_name) == std::ssize(results);
  const auto label_of = layer_labels(report);
  Table table{{by_layer ? "layer" : "case"}};
  for (const auto& column : columns) table.titles.push_back(short_name(column.front()->backend, widest_title));
  for (const Group<Result>& place : places | std::views::take(most_rows)) {
    const Result& first = *place.front();
    const std::string layer = short_name(label_of(first, ""));
    auto& row = table.rows.emplace_back();
    row.emplace_back(by_layer && !layer.empty() ? layer
                                                : short_name(first.case_name) + (layer.empty() ? "" : ", " + layer));
    for (const auto& column : columns) row.push_back(cell(place, column.front()->backend));
  }
  return element("h3", fmt::format("Budget used, by {} and backend", table.titles.front())) + draw(table) +
         omitted(std::ssize(places) - most_rows, "row") + omitted(std::ssize(backends) - most_columns, "backend");
}

}  // namespace

Markup backends_section(const Report& report, const std::vector<Result>& results) {
  return section(
      "Each backend against fp64",
      fmt::format("The largest errors on the same inputs. {} The other figures decide nothing.", budget_legend),
      summary_table(report) + place_table(report, results));
}

}  // namespace attnparity::html
