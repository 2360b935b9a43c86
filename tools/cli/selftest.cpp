#include <fmt/format.h>

#include <algorithm>

#include "backends/cuda/kernel_backends.hpp"
#include "framework/base/core/words.hpp"
#include "reports/terminal.hpp"
#include "tools/cli/commands.hpp"
#include "tools/cli/console.hpp"
#include "tools/cli/progress_meter.hpp"

namespace attnparity::cli {
namespace {

constexpr Index most_disagreements = 4;

bool agrees(const SelftestCase& test) { return test.error.empty() && test.differing == 0; }

Selftest run_with_progress() {
  ProgressMeter meter;
  meter.callback()("running each kernel twice", 0, 0);
  return run_selftest();
}

void add_cases(Page& page, const std::vector<SelftestCase>& cases) {
  Table table{{{"kernel"}, {"problem"}, {"elements", Align::right}, {"differing", Align::right}}};
  for (const SelftestCase& test : cases) {
    const std::string differing = test.error.empty() ? std::to_string(test.differing) : "error";
    table.rows.push_back({{test.backend},
                          {test.problem},
                          {std::to_string(test.elements)},
                          {differing, agrees(test) ? Tone::good : Tone::bad}});
  }
  page.gap();
  page.table(table);
  for (const SelftestCase& test : cases) {
    if (!test.error.empty()) page.detail({fmt::format("{}, {}: {}", test.backend, test.problem, test.error)});
  }
}

void add_disagreements(Page& page, const std::vector<SelftestCase>& cases) {
  Index count = 0;
  for (const SelftestCase& test : cases) {
    if (agrees(test) || ++count > most_disagreements) continue;
    const std::string differing =
        fmt::format("{} of {}", with_commas(test.differing), counted(test.elements, "element"));
    page.labelled(test.error.empty() ? "Differs" : "Error",
                  {fmt::format("{}, {}: {}", test.backend, test.problem, test.error.empty() ? differing : test.error)},
                  4);
  }
  if (count > 0) page.detail({"--verbose lists every case.", Tone::faint});
}

Verdict describe(Page& page, const Selftest& selftest, const SelftestCommand& command) {
  if (!selftest.unavailable.empty()) {
    page.paragraph(badge(Verdict::inconclusive), {"There is no GPU to compare with the host.", Tone::strong});
    page.detail({selftest.unavailable});
    return Verdict::inconclusive;
  }
  const Index agreeing = std::ranges::count_if(selftest.cases, agrees);
  const Verdict verdict = agreeing > 0 && agreeing == std::ssize(selftest.cases) ? Verdict::pass : Verdict::fail;
  page.paragraph(badge(verdict), {fmt::format("{} and {} agree bit for bit in {} of {}.", selftest.device,
                                              selftest.host, agreeing, counted(std::ssize(selftest.cases), "case")),
                                  Tone::strong});
  (command.verbose ? add_cases : add_disagreements)(page, selftest.cases);
  return verdict;
}

}  // namespace

ExitCode execute(const SelftestCommand& command) {
  Page page(output_colour());
  const Verdict verdict = describe(page, run_with_progress(), command);
  write_output(page.text());
  return exit_code(verdict);
}

}  // namespace attnparity::cli
