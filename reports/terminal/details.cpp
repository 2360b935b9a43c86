#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "framework/base/core/words.hpp"
#include "framework/call/problem/wording.hpp"
#include "framework/record/names.hpp"
#include "reports/backend_summary.hpp"
#include "reports/coverage.hpp"
#include "reports/gate_summary.hpp"
#include "reports/headline.hpp"
#include "reports/result_summary.hpp"
#include "reports/summary.hpp"
#include "reports/terminal.hpp"
#include "reports/terminal/sections.hpp"
#include "reports/text.hpp"

namespace attnparity {
namespace {

constexpr Index most_open_items = 100;
constexpr Index most_reasons = 16;
constexpr Index most_findings = 10;
constexpr Index most_failures = 4;
constexpr Index most_causes = 8;
constexpr Index most_remarks = 12;
constexpr Index most_summaries = 16;
constexpr Index most_amplifications = 1;
constexpr Index most_audits = 2;
constexpr Index most_notes = 100;

void add_refusals(Page& page, const Report& report) {
  const std::vector<std::string> refusals = refusal_sentences(report);
  for (const std::string& refusal : leading(refusals, most_reasons)) {
    page.paragraph({"  unsupported: ", Tone::doubtful}, {refusal});
  }
  page.omitted(std::ssize(refusals) - most_reasons, "backend");
}

void add_open_items(Page& page, const Report& report) {
  const std::vector<Asked> items = open_items(report);
  for (const Asked& item : leading(items, most_open_items)) {
    page.paragraph({item.kind == Asked::Kind::result ? "  inconclusive: " : "  open: ", Tone::doubtful}, {item.reason});
    if (!item.remedy.empty()) page.paragraph({"        "}, {item.remedy});
  }
  page.omitted(std::ssize(items) - most_open_items, "open item");
}

void add_verdict(Page& page, const Report& report) {
  page.paragraph(badge(overall_verdict(report)), {headline(report), Tone::strong});
  add_open_items(page, report);
  page.detail({report.provenance.title});
  page.detail({coverage(report)});
  page.detail({verdict_counts(report)});
  if (!report.gate) add_refusals(page, report);  // The gate has a section for them.
}

void add_findings(Page& page, const Report& report) {
  if (report.findings.empty()) return;
  page.gap();
  for (const Finding& finding : leading(report.findings, most_findings)) {
    page.paragraph({}, {finding.question, Tone::strong});
    page.detail({finding.answer});
  }
  page.omitted(std::ssize(report.findings) - most_findings, "finding");
}

/// The first of one backend's failures in full, and where the others are.
void add_failure(Page& page, const Group<Result>& failures, const Report& report) {
  const Result& first = *failures.front();
  page.gap();
  page.paragraph(badge(first.verdict), {fmt::format("{}  {}  {}{}", first.backend, first.case_name,
                                                    layer_label(first, report, "  "), first.tensor),
                                        Tone::strong});
  page.detail({problem_in_words(first.problem)});
  page.detail({first.reason});
  for (const Cause& cause : leading(first.causes, most_causes)) page.detail({cause.text});
  for (const Remark& remark : leading(first.remarks, most_remarks)) page.detail({remark.text});
  if (!first.stats.worst.index.empty()) page.detail({describe_worst(first.stats.worst)});
  page.detail({describe_further(failures, report)});
  if (!first.replay.empty()) page.line({{"  Replay: ", Tone::strong}, {first.replay}});
}

/// On one line, however long, so that it can be pasted.
void add_replay(Page& page, const Report& report, const char* lead) {
  if (!report.provenance.replay.empty()) page.line({{lead, Tone::strong}, {report.provenance.replay}});
}

bool needs_whole_replay(const std::vector<Result>& results) {
  return std::ranges::any_of(results, [](const Result& result) { return is_failure(result) && result.replay.empty(); });
}

void add_failures(Page& page, const Report& report) {
  const std::vector<Result> results = results_with_objections(report);
  const auto groups = failures_by_backend(results);
  for (const Group<Result>& group : leading(groups, most_failures)) add_failure(page, group, report);
  page.omitted(std::ssize(groups) - most_failures, "failing backend");
  if (needs_whole_replay(results)) add_replay(page, report, "  Replay: ");
}

std::vector<Span> summary_row(const BackendSummary& summary) {
  const Tone shortfall = summary.failed > 0 ? Tone::bad : Tone::doubtful;
  const Tone tone = summary.ran > 0 && summary.passed == summary.ran ? Tone::good : shortfall;
  const auto measured = [&](const std::string& figure) { return summary.judged > 0 ? figure : "-"; };
  const Result& first = *summary.first;
  return {{first.backend},
          {first.device},
          {first.profile},
          {first.tensor.name()},
          {passed_figure(summary), tone},
          {measured(fmt::format("{:.1e}", summary.max_abs))},
          {measured(fmt::format("{:.1e}", summary.rel_l2))},
          {measured(row_ulp_figure(summary))},
          {measured(budget_figure(summary.budget_used)), tone}};
}

void add_empty_rows(Page& page, const Report& report) {
  const auto affected = those_of(
      report.results, [](const Result& result) { return result.tensor == Role::out && result.stats.empty_rows > 0; });
  if (affected.empty()) return;
  const Result& largest =
      **std::ranges::max_element(affected, {}, [](const Result* result) { return result->stats.empty_rows_max_abs; });
  page.detail({fmt::format("Rows that see no key fail only on NaN or infinity: {} has {}, with outputs up to {}.",
                           largest.backend, counted(largest.stats.empty_rows, "such row"),
                           short_number(largest.stats.empty_rows_max_abs))});
}

void add_backends(Page& page, const Report& report) {
  const std::vector<BackendSummary> summaries = summarise_backends(report);
  if (std::ranges::all_of(summaries, [](const BackendSummary& summary) { return summary.judged == 0; })) return;
  Table table{{{"backend"}, {"ran on"}, {"profile"}, {"tensor"}}};
  for (const char* title : {"passed", "max abs", "rel L2", "row ULP", "budget"}) {
    table.columns.push_back({title, Align::right});
  }
  for (const BackendSummary& summary : leading(summaries, most_summaries)) table.rows.push_back(summary_row(summary));
  page.heading("Largest error against fp64 on the same inputs");
  page.table(table);
  page.omitted(std::ssize(summaries) - most_summaries, "row");
  page.detail({budget_legend, Tone::faint});
  page.detail({"Row ULP: the output's error, in ULPs of the largest element of its row.", Tone::faint});
  add_empty_rows(page, report);
}

void add_remarks(Page& page, const Report& report) {
  const std::vector<std::string> remarks = remarks_of_passes(report);
  if (remarks.empty()) return;
  page.heading("Remarks on results that passed");
  for (const std::string& remark : leading(remarks, most_remarks)) page.detail({remark});
  page.omitted(std::ssize(remarks) - most_remarks, "remark");
}

void add_audit(Page& page, const CaseAudit& mask) {
  const MaskAudit& audit = mask.audit;
  page.heading(clipped(printable(fmt::format("Mask of {}: {}", mask.case_name, audit.description)), Page::width));
  page.detail({fmt::format("{}, {} with no key; blocks: {} full, {} partial, {} empty.",
                           counted(audit.visible_pairs, "visible pair"), counted(audit.empty_rows, "row"),
                           audit.full_blocks, audit.partial_blocks, audit.empty_blocks)});
  std::vector<std::string> agreeing;
  for (const MaskComparison& comparison : audit.comparisons) {
    if (const std::string disagreement = describe_disagreement(comparison); !disagreement.empty()) {
      page.paragraph({"  DISAGREE  ", Tone::bad}, {disagreement});
    } else {
      agreeing.push_back(fmt::format("{} = {}", comparison.a, comparison.b));
    }
  }
  if (!agreeing.empty()) page.detail({fmt::format("Pair by pair: {}.", fmt::join(agreeing, "; "))});
}

void add_audits(Page& page, const Report& report) {
  const Group<CaseAudit> audits = audits_by_urgency(report);
  for (const CaseAudit* mask : leading(audits, most_audits)) add_audit(page, *mask);
  page.omitted(std::ssize(audits) - most_audits, "mask");
}

void add_footer(Page& page, const Report& report) {
  const Provenance& provenance = report.provenance;
  page.gap();
  for (const std::string& note : leading(report.notes, most_notes)) page.paragraph({"Note: ", Tone::strong}, {note});
  page.omitted(std::ssize(report.notes) - most_notes, "note");
  if (std::ranges::none_of(results_with_objections(report), is_failure)) add_replay(page, report, "Replay: ");
  const std::string seed = provenance.seed ? fmt::format(", seed {}", *provenance.seed) : "";
  page.paragraph({}, {fmt::format("attnparity {}{}", provenance.version, seed), Tone::faint});
}

}  // namespace

void add_details(Page& page, const Report& report) {
  add_verdict(page, report);
  add_findings(page, report);
  add_failures(page, report);
  add_backends(page, report);
  add_remarks(page, report);
  add_gate(page, report);
  add_model(page, report);
  add_tolerances(page, report);
  add_pairs(page, report);
  for (const Amplification& curves : leading(report.amplifications, most_amplifications)) {
    add_amplification(page, curves);
  }
  page.omitted(std::ssize(report.amplifications) - most_amplifications, "stack");
  add_audits(page, report);
  add_footer(page, report);
}

}  // namespace attnparity
