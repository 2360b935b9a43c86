// GitHub-flavoured Markdown, for a job's summary or a comment. Lists and tables have limits, so that it fits in one.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>
#include <ranges>
#include <string_view>

#include "framework/base/core/words.hpp"
#include "framework/record/names.hpp"
#include "reports/backend_summary.hpp"
#include "reports/coverage.hpp"
#include "reports/formats.hpp"
#include "reports/gate_answer.hpp"
#include "reports/gate_summary.hpp"
#include "reports/headline.hpp"
#include "reports/layer_summary.hpp"
#include "reports/signatures.hpp"
#include "reports/summary.hpp"
#include "reports/text.hpp"

namespace attnparity {
namespace {

constexpr std::size_t most_items = 50;

using Cells = std::vector<std::string>;

/// Shows only itself, anywhere but at the start of a line. "://" and "www." would start links.
std::string plain(std::string_view text) {
  constexpr std::string_view active = "\\`*_[]|~#!$@";
  std::string result;
  for (const char letter : markup_text(text)) {
    const bool would_link = (letter == '/' && result.ends_with(":/")) || (letter == '.' && result.ends_with("www"));
    if (would_link || active.find(letter) != std::string_view::npos) result += '\\';
    result += letter;
  }
  return result;
}

/// Every line that holds a user's text starts with markup of ours, as this one does.
std::string labelled(std::string_view label, std::string_view text) {
  return fmt::format("**{}** {}", plain(label), plain(text));
}

/// The fence is longer than any run of backticks in the command.
std::string command_block(const std::string& command) {
  const std::string fence(std::max<Index>(3, std::ranges::count(command, '`') + 1), '`');
  return fmt::format("{0}sh\n{1}\n{0}\n", fence, printable(command));
}

std::string more_in_json(Index count) { return fmt::format("And {} more, in the JSON report.", with_commas(count)); }

class Document {
 public:
  void block(const std::string& text) {
    text_ += (text_.empty() ? "" : "\n") + text + (text.ends_with('\n') ? "" : "\n");
  }

  /// Adds nothing without items.
  void section(std::string_view title, const std::vector<std::string>& items, const std::string& header = "") {
    if (items.empty()) return;
    block(fmt::format("### {}", title));
    const std::size_t shown = std::min(items.size(), most_items);
    block(fmt::format("{}{}", header, fmt::join(items.begin(), items.begin() + shown, "\n")));
    if (shown < items.size()) block(more_in_json(items.size() - shown));
  }

  void table(std::string_view title, const Cells& columns, const std::vector<Cells>& rows) {
    std::vector<std::string> lines(rows.size());
    std::ranges::transform(rows, lines.begin(), table_row);
    section(title, lines, fmt::format("{}\n{}\n", table_row(columns), table_row(Cells(columns.size(), "---"))));
  }

  const std::string& text() const { return text_; }

 private:
  static std::string table_row(Cells cells) {
    for (std::string& cell : cells) cell = plain(cell);
    return fmt::format("| {} |", fmt::join(cells, " | "));
  }

  std::string text_;
};

void add_verdict(Document& document, const Report& report) {
  std::string verdict(verdict_name(overall_verdict(report)));
  std::ranges::transform(verdict, verdict.begin(), [](unsigned char letter) { return std::toupper(letter); });
  document.block(fmt::format("## {}: {}", verdict, plain(headline(report))));
  const std::vector<Asked> items = open_items(report);
  for (const Asked& item : items | std::views::take(most_items)) document.block(labelled("Open:", describe(item)));
  if (items.size() > most_items) document.block(more_in_json(items.size() - most_items));
  document.block(
      labelled("Run:", fmt::format("{}. {} {}.", report.provenance.title, coverage(report), verdict_counts(report))));
  for (const Finding& finding : report.findings) document.block(labelled(finding.question, finding.answer));
}

void add_results(Document& document, const Report& report, std::string_view title, bool (*keep)(const Result&)) {
  std::vector<std::string> items;
  for (const Result* result : those_of(report.results, keep)) {
    const std::string name =
        fmt::format("{}: {}, {}.", verdict_name(result->verdict), result->backend, place_of(*result));
    const std::string replay = replay_of(*result, report);
    items.push_back(fmt::format(
        "{}\n\n{}", labelled(name, fmt::format("{} {}", result->reason, fmt::join(evidence_of(*result), " "))),
        replay.empty() ? "" : command_block(replay)));
  }
  document.section(title, items);
}

void add_backends(Document& document, const Report& report) {
  std::vector<Cells> rows;
  for (const BackendSummary& summary : summarise_backends(report)) {
    const Result& first = *summary.first;
    const auto measured = [&](const std::string& figure) { return summary.judged > 0 ? figure : "-"; };
    rows.push_back({first.backend, first.device, first.profile, first.tensor.name(), passed_figure(summary),
                    measured(short_number(summary.max_abs)), measured(short_number(summary.rel_l2)),
                    measured(budget_figure(summary.budget_used))});
  }
  document.table("Largest error against fp64",
                 {"backend", "ran on", "profile", "tensor", "passed", "max abs", "rel L2", "budget"}, rows);
  if (!rows.empty()) document.block(budget_legend);
}

void add_gate_lines(Document& document, const std::vector<GateLine>& lines) {
  for (const GateLine& line : lines)
    document.block(line.is_command ? command_block(line.text) : labelled(line.label + ':', line.text));
}

/// What the reader of a pull request needs: what is wrong, what changed, and what was not tested.
void add_gate_answer(Document& document, const Report& report) {
  constexpr std::size_t most_problems = 8;
  constexpr std::size_t most_changes = 20;
  const std::vector<GateProblem> problems = gate_problems(report);
  for (const GateProblem& problem : problems | std::views::take(most_problems)) {
    document.block("### " + plain(problem.title));
    add_gate_lines(document, problem.lines);
  }
  if (problems.size() > most_problems) document.block(more_in_json(problems.size() - most_problems));
  const Group<BaselineComparison> changes = notable_changes(*report.gate);
  std::vector<Cells> rows;
  for (const BaselineComparison* of : changes | std::views::take(most_changes)) {
    const auto figure = [](double error) { return error > 0 ? short_number(error) : "-"; };
    rows.push_back({change_phrase(of->change), of->backend, of->case_name, of->tensor.name(),
                    figure(of->baseline_error), figure(of->error)});
  }
  document.table("Changes", {"change", "backend", "case", "tensor", "mean error before", "now"}, rows);
  if (changes.size() > most_changes) document.block(more_in_json(changes.size() - most_changes));
  const std::vector<GateLine> facts = gate_facts(report);
  if (!facts.empty()) document.block("### The run");
  add_gate_lines(document, facts);
}

void add_evidence(Document& document, const Report& report) {
  add_results(document, report, "Failures", is_failure);
  add_results(document, report, "Inconclusive",
              [](const Result& item) { return item.verdict == Verdict::inconclusive; });
  add_backends(document, report);
  add_results(document, report, "Not tested", [](const Result& item) { return item.verdict == Verdict::unsupported; });
}

void add_comparisons(Document& document, const Report& report) {
  std::vector<Cells> rows;
  rows.reserve(report.tolerances.size());
  for (const Tolerance& item : report.tolerances) {
    rows.push_back({item.a, item.b, mode_name(item.mode), std::to_string(item.layer), item.tensor.name(),
                    fmt::to_string(item.atol), fmt::to_string(item.rtol)});
  }
  document.table("Tolerances", {"a", "b", "mode", "layer", "tensor", "atol", "rtol"}, rows);
  rows.clear();
  const auto key = [](const Pair& pair) { return std::tie(pair.case_name, pair.a, pair.b, pair.mode); };
  for (const Group<Pair>& layers : group_by(all_of(report.pairs), key)) {
    const Pair& pair = **std::ranges::max_element(layers, {}, [](const Pair* at) { return at->mismatch.max_abs; });
    rows.push_back({pair.a, pair.b, mode_name(pair.mode), std::to_string(pair.layer),
                    percentage(pair.mismatch.mismatch_fraction), short_number(pair.mismatch.max_abs)});
  }
  document.table("Backend against backend, at the layer where they differ most",
                 {"a", "b", "mode", "layer", "mismatch", "max abs"}, rows);
}

std::string render_markdown(const Report& report) {
  Document document;
  add_verdict(document, report);
  (report.gate ? add_gate_answer : add_evidence)(document, report);
  const LayerSummary layers = summarise_layers(report, most_items - 1);
  document.table(plain(layers.title), layers.columns, layers.rows);
  add_comparisons(document, report);
  for (const std::string& note : report.notes) document.block(labelled("Note:", note));
  document.block(labelled("attnparity", report.provenance.version));
  if (!report.provenance.replay.empty()) document.block(command_block(report.provenance.replay));
  return document.text();
}

/// Nothing, or one fenced block of shell commands.
bool is_replay_block(std::string_view text) {
  if (is_blank(text)) return true;
  const std::string_view opening = text.substr(0, text.find("sh\n"));
  const bool is_fence = opening.starts_with("\n```") && opening.find_first_not_of('`', 1) == std::string_view::npos;
  return is_fence && ends_at_first(text.substr(opening.size()), opening);
}

bool is_markdown_report(const FileBytes& content) {
  const std::string_view text = content.view;
  if (!text.starts_with("## PASS: ") && !text.starts_with("## FAIL: ") && !text.starts_with("## INCONCLUSIVE: ")) {
    return false;
  }
  const std::string_view version_onward = text_after(text_after(text, "\n**Run:** "), "\n**attnparity** ");
  return !version_onward.empty() && is_replay_block(text_after(version_onward, "\n"));
}

}  // namespace

const ReportFormat markdown_report{.name = "markdown",
                                   .extension = ".md",
                                   .description = "a summary, as Markdown",
                                   .render = render_markdown,
                                   .file = {"a Markdown report of attnparity", is_markdown_report}};

}  // namespace attnparity
