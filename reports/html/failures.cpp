#include <fmt/format.h>

#include <ranges>

#include "framework/base/core/words.hpp"
#include "framework/call/problem/wording.hpp"
#include "reports/html/layout.hpp"
#include "reports/html/sections.hpp"
#include "reports/summary.hpp"

namespace attnparity::html {
namespace {

constexpr Index most_backends = 12;
constexpr Index most_sentences = 8;
constexpr Index most_further_failures = 240;  // Shared among the backends.

Markup explanation(const Result& result) {
  Markup text = paragraph(result.reason);
  for (const Cause& cause : result.causes | std::views::take(most_sentences)) {
    text += paragraph(element("b", "Cause (" + cause.id + "): ") + cause.text);
  }
  for (const Remark& said : result.remarks | std::views::take(most_sentences)) text += paragraph(said.text);
  if (!result.stats.worst.index.empty()) text += paragraph(describe_worst(result.stats.worst));
  return text;
}

Markup further_failures(const Group<Result>& failures, Index most) {
  Table table{.titles = {}, .text_columns = 2};
  for (const Result* result : failures | std::views::drop(1) | std::views::take(most)) {
    const std::string& why = result->causes.empty() ? result->reason : result->causes.front().text;
    table.rows.push_back({short_name(place_of(*result), 44), why + line_to_copy(result->replay)});
  }
  const Index further = std::ssize(failures) - 1;
  return folded(counted(further, "further failure"), draw(table) + omitted(further - most, "failure"), Fold::closed);
}

/// The first of one backend's failures in full, and the others in brief.
Markup failure_card(const Group<Result>& failures, const Report& report, Index most_further) {
  const Result& first = *failures.front();
  const std::string title =
      fmt::format(" {}: {}, {}{}", first.backend, first.case_name, layer_label(first, report, ", "), first.tensor);
  const std::string setting =
      fmt::format("{}; on {}, profile {}", problem_in_words(first.problem), first.device, first.profile);
  return styled("article", "bad",
                element("h3", badge(first.verdict) + title) + remark(first.problem.empty() ? "" : setting) +
                    explanation(first) + line_to_copy(replay_of(first, report)) +
                    further_failures(failures, most_further));
}

}  // namespace

Markup failures_section(const Report& report, const std::vector<Result>& results) {
  const auto groups = failures_by_backend(results);
  const auto shown = groups | std::views::take(most_backends);
  Markup cards;
  for (const Group<Result>& group : shown)
    cards += failure_card(group, report, most_further_failures / std::ssize(shown));
  return section("Failures", "", cards + omitted(std::ssize(groups) - most_backends, "failing backend"));
}

}  // namespace attnparity::html
