#include <fmt/format.h>

#include <algorithm>
#include <span>

#include "reports/headline.hpp"
#include "reports/terminal/brief.hpp"
#include "reports/text.hpp"

namespace attnparity {
namespace {

constexpr std::size_t least_repeat_chars = 16;  ///< "Yes." repeats nothing.

/// The question, and the start of its answer in whole sentences: the first, and then those that have room and are not
/// among what was `said`.
std::string gist_of(const Finding& finding, const std::string& said, Index lines) {
  std::string text = finding.question;
  for (const std::string& sentence : sentences_in(finding.answer)) {
    const bool is_first = text.size() == finding.question.size();
    if (!is_first && sentence.size() >= least_repeat_chars && said.find(sentence) != std::string::npos) continue;
    const std::string longer = fmt::format("{} {}", text, sentence);
    if (!is_first && std::ssize(wrapped(printable(longer), Page::width - 2 * Page::indent)) > lines) break;
    text = longer;
  }
  return text;
}

/// What stands above the answers.
std::string said_before(const Report& report) {
  std::string said = headline(report);
  for (const Asked& item : open_items(report)) said += item.reason;
  for (const Group<Result>& failures : failures_by_backend(report.results)) said += failures[0]->reason;
  return said;
}

/// Of single calls, the first finding repeats the verdict, and the others matter only once nothing fails.
std::span<const Finding> findings_on_screen(const Report& report) {
  if (report.model || is_of_a_stack(report) || report.findings.empty()) return report.findings;
  if (overall_verdict(report) != Verdict::pass) return {};
  return std::span(report.findings).subspan(1);
}

}  // namespace

void add_brief_answers(Page& page, const Report& report, const Room& room) {
  const std::span<const Finding> findings = findings_on_screen(report);
  if (room.answer_lines == 0 || findings.empty()) return;
  const bool passed = overall_verdict(report) == Verdict::pass;
  if (!passed) page.gap();
  std::string said = said_before(report);
  for (const Finding& finding : findings) {
    // A stack's answers are its point. Of the others, the first about a model says most.
    const bool leads = report.model && &finding == &findings.front();
    const Index wanted = (passed ? 1 : 2) * (leads ? 2 : 1);
    const Index lines = is_of_a_stack(report) ? room.answer_lines : std::min(room.answer_lines, wanted);
    const std::string gist = gist_of(finding, said, lines);
    page.answer(finding.question, gist.substr(std::min(gist.size(), finding.question.size() + 1)));
    said += gist;
  }
}

}  // namespace attnparity
