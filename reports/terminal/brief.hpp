#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "reports/summary.hpp"
#include "reports/terminal/page.hpp"

// The parts of the one-screen report. Each adds nothing where the report has nothing for it.

namespace attnparity {

/// How much each part may say. The report is laid out in ever less room, until it fits a screen.
struct Room {
  Index failures = 0;      ///< Backends whose first failure is explained.
  Index items = 0;         ///< Of each list.
  Index lines = 1;         ///< Of each paragraph.
  Index answer_lines = 0;  ///< Of each finding; 0 leaves them out.
  bool has_curve = false;
};

/// Lays the report out in the first of `rooms` in which it takes at most `most_lines`, or else in the last.
void fit_to_screen(Page& page, const Report& report, std::span<const Room> rooms, Index most_lines,
                   void (*lay_out)(Page&, const Report&, const Room&));

/// "... and 3 more notes", if `count` is above 0.
void add_count_of_rest(Page& page, Index count, std::string_view noun);
/// The texts that have room, each under `label`, and a count of the rest.
void add_list(Page& page, std::string_view label, const std::vector<std::string>& texts, const Room& room,
              std::string_view noun);

void add_open(Page& page, const Report& report, const Room& room);
void add_pointer_to_details(Page& page);
void add_brief_failures(Page& page, const Report& report, const Room& room);
void add_brief_answers(Page& page, const Report& report, const Room& room);
void add_brief_tolerances(Page& page, const Report& report, const Room& room);
void add_brief_curve(Page& page, const Amplification& amplification);

/// Whether it runs backends through a stack of layers, as the demo does.
inline bool is_of_a_stack(const Report& report) { return !report.model && !report.amplifications.empty(); }

/// Whether tolerances are all that was asked for. Any other run that gives them answers more than one question.
inline bool is_of_tolerances(const Report& report) {
  return !report.model && !report.tolerances.empty() && report.findings.size() <= 1;
}

}  // namespace attnparity
