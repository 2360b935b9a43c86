#include "reports/html.hpp"

#include <fmt/format.h>

#include <ranges>

#include "framework/base/core/words.hpp"
#include "framework/record/names.hpp"
#include "reports/coverage.hpp"
#include "reports/formats.hpp"
#include "reports/gate_summary.hpp"
#include "reports/headline.hpp"
#include "reports/html/layout.hpp"
#include "reports/html/sections.hpp"
#include "reports/html/style.hpp"
#include "reports/result_summary.hpp"
#include "reports/signatures.hpp"
#include "reports/summary.hpp"

namespace attnparity {
namespace html {
namespace {

constexpr Index most_reasons = 6;
constexpr Index most_findings = 16;
constexpr Index most_notes = 32;

Markup open_lines(const Report& report) {
  const std::vector<Asked> items = open_items(report);
  Markup lines;
  for (const Asked& item : items | std::views::take(most_reasons)) {
    lines += paragraph(badge(Verdict::inconclusive) + (" " + describe(item)));
  }
  return lines + omitted(std::ssize(items) - most_reasons, "open item");
}

Markup refusals(const Report& report) {
  const std::vector<std::string> sentences = refusal_sentences(report);
  Markup lines;
  for (const std::string& refusal : sentences | std::views::take(most_reasons)) {
    lines += paragraph(badge(Verdict::unsupported) + (" " + refusal));
  }
  return lines + omitted(std::ssize(sentences) - most_reasons, "backend");
}

Markup verdict_banner(const Report& report) {
  const Verdict verdict = overall_verdict(report);
  return styled("header", tone_of(verdict),
                element("h1", badge(verdict) + " " + headline(report)) + open_lines(report) +
                    paragraph(report.provenance.title) + paragraph(coverage(report)) + remark(verdict_counts(report)) +
                    refusals(report));
}

Markup findings_section(const Report& report) {
  Markup answers;
  for (const Finding& finding : report.findings | std::views::take(most_findings)) {
    answers += styled("div", "finding", element("h3", finding.question) + paragraph(finding.answer));
  }
  return section("Findings", "", answers + omitted(std::ssize(report.findings) - most_findings, "finding"));
}

std::string devices_of(const Report& report) {
  const auto ran = those_of(report.results, [](const Result& result) { return !result.device.empty(); });
  std::vector<std::string> devices;
  for (const auto& group : group_by(ran, &Result::device)) {
    devices.push_back(fmt::format("{} ({})", group.front()->device, listed(backends_of(group))));
  }
  return listed(devices);
}

Markup run_section(const Report& report) {
  const Provenance& provenance = report.provenance;
  Table facts{.titles = {}, .text_columns = 2};
  const auto add = [&](const char* name, const Markup& fact) {
    if (!fact.empty()) facts.rows.push_back({name, fact});
  };
  for (const std::string& note : report.notes | std::views::take(most_notes)) add("Note", note);
  add("Version", "attnparity " + provenance.version);
  add("Device", devices_of(report));
  add("Seed", provenance.seed ? std::to_string(*provenance.seed) : "");
  add("Replay", line_to_copy(provenance.replay));
  return section("This run", "", draw(facts) + omitted(std::ssize(report.notes) - most_notes, "note"));
}

Markup head(const Report& report) {
  // Escaping alone keeps users' text from loading or running anything; the policy is a second line of defence.
  const Markup settings = Markup::verbatim(
      R"(<meta charset="utf-8"><meta name="viewport" content="width=device-width,initial-scale=1">)"
      R"(<meta http-equiv="Content-Security-Policy" content="default-src 'none';style-src 'unsafe-inline'">)");
  const std::string title =
      fmt::format("attnparity: {}, {}", verdict_name(overall_verdict(report)), report.provenance.title);
  return element("head", settings + element("title", title) + style_sheet());
}

Markup content(const Report& report) {
  const std::vector<Result> results = results_with_objections(report);
  const Markup sections = verdict_banner(report) + findings_section(report) + gate_answer_section(report) +
                          failures_section(report, results) + amplification_section(report) + model_section(report) +
                          backends_section(report, results) + gate_section(report) + errors_section(report) +
                          pairs_section(report) + masks_section(report) + tolerances_section(report) +
                          run_section(report);
  return styled("div", root_class, sections);
}

}  // namespace
}  // namespace html

namespace {

bool is_html_report(const FileBytes& content) {
  const std::string_view page = content.view;
  return page.starts_with("<!DOCTYPE html>") && text_after(page, "<title>").starts_with("attnparity: ") &&
         ends_at_first(page, "</html>");
}

}  // namespace

std::string render_html(const Report& report) {
  const html::Markup page =
      html::element("html", {{"lang", "en"}}, html::head(report) + html::element("body", html::content(report)));
  return "<!DOCTYPE html>\n" + page.source() + '\n';
}

std::string render_html_fragment(const Report& report) {
  // These classes keep MathJax 2 and 3 from typesetting a name that holds dollar signs.
  return html::styled("div", "tex2jax_ignore mathjax_ignore", html::style_sheet() + html::content(report)).source();
}

const ReportFormat html_report{.name = "html",
                               .extension = ".html",
                               .description = "one page with charts, as HTML",
                               .render = render_html,
                               .file = {"an HTML report of attnparity", is_html_report}};

}  // namespace attnparity
