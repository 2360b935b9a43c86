#include "reports/terminal/brief.hpp"

#include <fmt/format.h>

#include <array>

#include "framework/base/core/words.hpp"
#include "reports/backend_summary.hpp"
#include "reports/coverage.hpp"
#include "reports/headline.hpp"
#include "reports/result_summary.hpp"
#include "reports/terminal.hpp"
#include "reports/terminal/sections.hpp"
#include "reports/text.hpp"

namespace attnparity {
namespace {

/// Evidence gives way before open items and notes do. The last fits whatever the report holds.
constexpr std::array<Room, 10> brief_rooms{{{3, 12, 8, 5, true},
                                            {2, 12, 8, 3, true},
                                            {1, 12, 8, 2, true},
                                            {1, 12, 8, 2, false},
                                            {1, 8, 5, 0, false},
                                            {1, 4, 4, 0, false},
                                            {1, 2, 3, 0, false},
                                            {1, 1, 3, 0, false},
                                            {1, 1, 2, 0, false},
                                            {1, 1, 1, 0, false}}};

/// The refusals that no open item gives as its reason.
std::vector<std::string> other_refusals(const Report& report) {
  const std::vector<Asked> items = open_items(report);
  Report rest;
  for (const Result* result : results_with(report, Verdict::unsupported)) {
    const auto gives_it = [&](const Asked& item) { return item.reason.find(result->reason) != std::string::npos; };
    if (std::ranges::none_of(items, gives_it)) rest.results.push_back(*result);
  }
  return refusal_sentences(rest);
}

void add_mask_disagreements(Page& page, const Report& report, const Room& room) {
  std::vector<std::string> texts;
  for (const CaseAudit& mask : report.mask_audits) {
    for (const MaskComparison& comparison : mask.audit.comparisons) {
      if (std::string text = describe_disagreement(comparison); !text.empty()) texts.push_back(std::move(text));
    }
  }
  add_list(page, "Mask", texts, room, "disagreement");
}

/// The evidence for a pass that answers no questions.
void add_largest_error(Page& page, const Report& report) {
  if (overall_verdict(report) != Verdict::pass || !report.findings.empty()) return;
  BackendSummary largest;
  for (const BackendSummary& summary : summarise_backends(report)) {
    if (summary.first->tensor != Role::out) continue;
    largest.judged += summary.judged;
    largest.max_abs = worse(largest.max_abs, summary.max_abs);
    largest.rel_l2 = worse(largest.rel_l2, summary.rel_l2);
  }
  if (largest.judged == 0) return;
  page.labelled("Error", {fmt::format("The output is off by at most {} in an element, and {} in relative L2.",
                                      short_number(largest.max_abs), short_number(largest.rel_l2))});
}

void lay_out_brief(Page& page, const Report& report, const Room& room) {
  page.paragraph(badge(overall_verdict(report)), {headline(report), Tone::strong}, room.lines + 1);
  page.paragraph({"  "}, {report.provenance.title}, room.lines);
  page.paragraph({"  "}, {coverage(report)}, room.lines + 1);
  add_open(page, report, room);
  add_list(page, "Not run", other_refusals(report), room, "backend");
  add_mask_disagreements(page, report, room);
  add_brief_failures(page, report, room);
  add_largest_error(page, report);
  if (is_of_tolerances(report)) {
    add_brief_tolerances(page, report, room);
  } else {
    add_brief_answers(page, report, room);
  }
  if (is_of_a_stack(report) && room.has_curve) add_brief_curve(page, report.amplifications.front());
  std::vector<std::string> notes = remarks_of_passes(report);
  notes.insert(notes.end(), report.notes.begin(), report.notes.end());
  add_list(page, "Note", notes, room, "note");
  add_pointer_to_details(page);
}

}  // namespace

void add_open(Page& page, const Report& report, const Room& room) {
  const std::vector<Asked> items = open_items(report);
  for (const Asked& item : leading(items, room.items)) {
    page.labelled("Open", {item.reason, Tone::doubtful}, room.lines);
    page.labelled("Next", {item.remedy}, room.lines);
  }
  add_count_of_rest(page, std::ssize(items) - room.items, "open item");
}

void add_pointer_to_details(Page& page) {
  page.labelled("More", {"--verbose, or report.details() in Python", Tone::faint});
}

void add_count_of_rest(Page& page, Index count, std::string_view noun) {
  if (count > 0) page.labelled("", {"... and " + counted(count, fmt::format("more {}", noun)), Tone::doubtful});
}

void add_list(Page& page, std::string_view label, const std::vector<std::string>& texts, const Room& room,
              std::string_view noun) {
  for (const std::string& text : leading(texts, room.items)) page.labelled(label, {text}, room.lines);
  add_count_of_rest(page, std::ssize(texts) - room.items, noun);
}

void fit_to_screen(Page& page, const Report& report, std::span<const Room> rooms, Index most_lines,
                   void (*lay_out)(Page&, const Report&, const Room&)) {
  const Page empty = page;
  for (const Room& room : rooms) {
    page = empty;
    lay_out(page, report, room);
    if (page.lines() <= most_lines) return;
  }
}

void add_brief(Page& page, const Report& report) {
  fit_to_screen(page, report, brief_rooms, Page::screen_lines, lay_out_brief);
}

}  // namespace attnparity
