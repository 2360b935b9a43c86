#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "framework/base/core/words.hpp"
#include "reports/gate_answer.hpp"
#include "reports/gate_summary.hpp"
#include "reports/html/layout.hpp"
#include "reports/html/sections.hpp"

namespace attnparity::html {
namespace {

constexpr Index most_gate_lines = 48;
constexpr Index most_problems = 12;
constexpr Index most_maps = 4;

Markup problem_card(const GateProblem& problem) {
  Table lines{.titles = {}, .text_columns = 2};
  for (const GateLine& line : problem.lines) {
    lines.rows.push_back({line.label, line.is_command ? line_to_copy(line.text) : Markup(line.text)});
  }
  return styled("article", "bad", element("h3", problem.title) + draw(lines));
}

/// Filled as far as its cases failed.
Markup kind_cell(const KindTally& kind) {
  const Index cases = kind.passed + kind.failed;
  const char* state = cases == 0 ? "kind untried" : kind.failed > 0 ? "kind failing" : "kind";
  const std::string figure = cases == 0 ? "not tested"
                             : kind.failed > 0
                                 ? fmt::format("{} of {} fail", with_commas(kind.failed), with_commas(cases))
                                 : with_commas(cases) + " pass";
  return element("span",
                 {{"class", state}, {"style", fmt::format("--used:{}%", cases == 0 ? 0 : 100 * kind.failed / cases)}},
                 element("b", short_name(kind.level, 24)) + figure);
}

Markup kind_map(const Group<KindTally>& kinds) {
  Table map{.titles = {}, .text_columns = 2};
  for (const Group<KindTally>& axis : group_by(kinds, &KindTally::axis)) {
    Markup cells;
    for (const KindTally* kind : axis) {
      if (kind->level != "other" || kind->passed + kind->failed > 0) cells += kind_cell(*kind);
    }
    map.rows.push_back({short_name(axis.front()->axis), cells});
  }
  return styled("div", "map", draw(map));
}

}  // namespace

Markup gate_answer_section(const Report& report) {
  if (!report.gate) return {};
  const std::vector<GateProblem> problems = gate_problems(report);
  Markup cards;
  for (const GateProblem& problem : problems | std::views::take(most_problems)) cards += problem_card(problem);
  std::vector<Group<KindTally>> backends = by_backend(all_of(report.gate->kinds));
  const auto has_failure = [](const Group<KindTally>& kinds) {
    return std::ranges::any_of(kinds, [](const KindTally* kind) { return kind->failed > 0; });
  };
  std::ranges::stable_partition(backends, has_failure);
  Markup maps;
  for (const Group<KindTally>& kinds : backends | std::views::take(most_maps)) {
    maps += folded(short_name(kinds.front()->backend), kind_map(kinds), has_failure(kinds) ? Fold::open : Fold::closed);
  }
  return section("What is wrong", "", cards + omitted(std::ssize(problems) - most_problems, "problem")) +
         section("Kinds of case",
                 "Each row sorts all the cases by one axis. A fault depends on the axes on which some kinds fail and "
                 "others do not.",
                 maps + omitted(std::ssize(backends) - most_maps, "backend"));
}

Markup gate_section(const Report& report) {
  Markup parts;
  for (const GateSection& part : summarise_gate(report)) {
    Table lines{.titles = {}, .text_columns = 2};
    for (const BackendLine& line : part.lines | std::views::take(most_gate_lines)) {
      lines.rows.push_back({short_name(line.backend), line.text});
    }
    parts += element("h3", part.title) + draw(lines) + omitted(std::ssize(part.lines) - most_gate_lines, "line");
  }
  return section("The gate", "", parts);
}

}  // namespace attnparity::html
