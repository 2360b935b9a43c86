#include <fmt/format.h>

#include <array>

#include "framework/base/core/words.hpp"
#include "reports/coverage.hpp"
#include "reports/gate_answer.hpp"
#include "reports/headline.hpp"
#include "reports/terminal.hpp"
#include "reports/terminal/brief.hpp"
#include "reports/terminal/sections.hpp"

namespace attnparity {
namespace {

constexpr Index lines_of_a_pass = 10;

/// The last fits whatever the report holds.
constexpr std::array<Room, 7> gate_rooms{{{.failures = 4, .items = 4, .lines = 4},
                                          {.failures = 3, .items = 3, .lines = 3},
                                          {.failures = 2, .items = 3, .lines = 3},
                                          {.failures = 2, .items = 2, .lines = 2},
                                          {.failures = 1, .items = 2, .lines = 2},
                                          {.failures = 1, .items = 2, .lines = 1},
                                          {.failures = 1, .items = 1, .lines = 1}}};

void add_gate_line(Page& page, const GateLine& line, Index most_lines) {
  if (line.is_command) return page.command(line.label, line.text);
  page.labelled(line.label, {line.text}, most_lines);
}

void add_problems(Page& page, const Report& report, const Room& room) {
  const std::vector<GateProblem> problems = gate_problems(report);
  for (const GateProblem& problem : leading(problems, room.failures)) {
    page.gap();
    if (problems.size() > 1) page.paragraph({"  "}, {problem.title, Tone::bad}, 1);
    for (const GateLine& line : problem.lines) add_gate_line(page, line, room.lines + 1);
  }
  add_count_of_rest(page, std::ssize(problems) - room.failures, "problem");
  if (!problems.empty()) page.gap();
}

void lay_out_gate(Page& page, const Report& report, const Room& room) {
  const Verdict verdict = overall_verdict(report);
  page.paragraph(badge(verdict), {headline(report), Tone::strong}, room.lines + 1);
  add_open(page, report, room);
  const auto doubts = results_with(report, Verdict::inconclusive);
  if (verdict == Verdict::inconclusive && !doubts.empty()) page.command("Replay", doubts.front()->replay);
  add_problems(page, report, room);
  page.paragraph({"  "}, {coverage(report)}, room.lines + 1);
  for (const GateLine& fact : gate_facts(report)) add_gate_line(page, fact, room.lines);
  add_list(page, "Note", report.notes, room, "note");
  if (verdict != Verdict::pass) add_pointer_to_details(page);
}

}  // namespace

void add_gate_brief(Page& page, const Report& report) {
  const bool passed = overall_verdict(report) == Verdict::pass;
  fit_to_screen(page, report, gate_rooms, passed ? lines_of_a_pass : Page::screen_lines, lay_out_gate);
}

}  // namespace attnparity
