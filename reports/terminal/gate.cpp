#include <fmt/format.h>

#include "reports/gate_summary.hpp"
#include "reports/summary.hpp"
#include "reports/terminal/sections.hpp"
#include "reports/text.hpp"

namespace attnparity {
namespace {

constexpr Index widest_name = 40;

/// The one section without a limit: each line names a failure, and can be pasted.
void add_replays(Page& page, const Report& report) {
  const std::vector<Result> results = results_with_objections(report);
  const auto needs_replay = [](const Result& result) {
    return !result.replay.empty() && (is_failure(result) || result.verdict == Verdict::inconclusive);
  };
  const auto replays = group_by(those_of(results, needs_replay), &Result::replay);
  if (replays.empty()) return;
  page.heading("Replay each case that failed or is inconclusive");
  for (const Group<Result>& group : replays) page.line({{"  " + group.front()->replay}});
}

}  // namespace

void add_gate(Page& page, const Report& report) {
  if (!report.gate) return;
  for (const GateSection& section : summarise_gate(report)) {
    page.heading(section.title);
    for (const BackendLine& line : section.lines) {
      page.paragraph({fmt::format("  {}  ", clipped(printable(line.backend), widest_name))}, {line.text});
    }
  }
  add_replays(page, report);
}

}  // namespace attnparity
