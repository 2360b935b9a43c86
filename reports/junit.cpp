// A test suite for each backend and a test case for each result. Unsupported is `skipped`; crashed and inconclusive,
// which must not look green, are `error`.

#include <fmt/format.h>

#include <algorithm>
#include <string_view>
#include <utility>

#include "framework/record/names.hpp"
#include "reports/coverage.hpp"
#include "reports/formats.hpp"
#include "reports/gate_summary.hpp"
#include "reports/headline.hpp"
#include "reports/signatures.hpp"
#include "reports/summary.hpp"
#include "reports/text.hpp"

namespace attnparity {
namespace {

constexpr std::string_view xml_declaration = "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n";
constexpr std::string_view own_mark = "<!-- attnparity report -->\n";

/// The element that marks a verdict in a test case; none for a pass.
std::string_view element_for(const Result& result) {
  const Verdict verdict = result.is_known ? Verdict::unsupported : result.verdict;
  if (verdict == Verdict::pass) return "";
  if (verdict == Verdict::fail) return "failure";
  return verdict == Verdict::unsupported ? "skipped" : "error";
}

Index count_of(const Group<Result>& results, std::string_view element) {
  return std::ranges::count(results, element, [](const Result* result) { return element_for(*result); });
}

/// Readers expect a time. A report holds none, so that the same run gives the same bytes.
std::string counts(const Group<Result>& results) {
  return fmt::format(R"(tests="{}" failures="{}" errors="{}" time="0")", results.size(), count_of(results, "failure"),
                     count_of(results, "error"));
}

std::string outcome(const Result& result, const Report& report) {
  if (element_for(result) == "skipped") {
    return fmt::format(R"(<skipped message="{}{}"/>)", result.is_known ? "A known failure: " : "",
                       markup_text(result.reason));
  }
  std::string body = markup_text(result.reason);
  for (const std::string& sentence : evidence_of(result)) body += '\n' + markup_text(sentence);
  if (const std::string replay = replay_of(result, report); !replay.empty()) body += "\nReplay: " + markup_text(replay);
  return fmt::format(R"(<{0} type="{1}" message="{2}">{3}</{0}>)", element_for(result), verdict_name(result.verdict),
                     markup_text(result.reason), body);
}

std::string test_case(const Result& result, const Report& report) {
  const std::string start = fmt::format(R"(    <testcase classname="{}" name="{}" time="0")",
                                        markup_text(result.backend), markup_text(place_of(result)));
  if (result.verdict == Verdict::pass) return start + "/>\n";
  return fmt::format("{}>\n      {}\n    </testcase>\n", start, outcome(result, report));
}

/// A mask whose forms disagree fails a run, so it must be a test too.
Result as_result(const CaseAudit& mask) {
  Result result;
  result.case_name = mask.case_name;
  result.backend = "mask audit";
  result.tensor = TensorId("mask");
  result.verdict = mask.audit.agrees() ? Verdict::pass : Verdict::fail;
  if (!mask.audit.agrees()) result.reason = "Two forms of the mask disagree: " + mask.audit.description;
  return result;
}

/// An error for each open item that is no result already.
std::vector<Result> open_tests(const Report& report) {
  std::vector<Result> tests;
  for (const Asked& item : open_items(report)) {
    if (item.kind == Asked::Kind::result) continue;
    Result& test = tests.emplace_back();
    test.case_name = asked_names[static_cast<std::size_t>(item.kind)];
    test.backend = "open items";
    test.layer = item.layer;
    test.tensor = TensorId(item.name);
    test.reason = describe(item);
  }
  return tests;
}

std::string property(std::string_view name, const std::string& value) {
  return fmt::format("      <property name=\"{}\" value=\"{}\"/>\n", name, markup_text(value));
}

std::string properties(const Report& report) {
  return property("verdict", std::string(verdict_name(overall_verdict(report)))) +
         property("headline", headline(report)) + property("covers", coverage(report));
}

std::string render_junit(const Report& report) {
  std::vector<Result> results = open_tests(report);
  std::ranges::move(results_with_objections(report), std::back_inserter(results));
  for (const CaseAudit& mask : report.mask_audits) results.push_back(as_result(mask));
  std::string xml = fmt::format("{}{}<testsuites name=\"{}\" {}>\n", xml_declaration, own_mark,
                                markup_text(report.provenance.title), counts(all_of(results)));
  const std::string of_the_run = properties(report);
  std::string replay = has_long_replay(report) ? property("replay", report.provenance.replay) : "";
  for (const auto& group : by_backend(all_of(results))) {
    xml += fmt::format("  <testsuite name=\"{}\" {} skipped=\"{}\">\n", markup_text(group.front()->backend),
                       counts(group), count_of(group, "skipped"));
    xml += fmt::format("    <properties>\n{}{}    </properties>\n", of_the_run, std::exchange(replay, ""));
    for (const Result* result : group) xml += test_case(*result, report);
    xml += "  </testsuite>\n";
  }
  return xml + "</testsuites>\n";
}

bool is_junit_report(const FileBytes& content) {
  if (!content.view.starts_with(xml_declaration)) return false;
  const std::string_view xml = content.view.substr(xml_declaration.size());
  return (xml.starts_with(own_mark) || is_first_release_junit(xml)) && ends_at_first(xml, "</testsuites>");
}

}  // namespace

const ReportFormat junit_report{.name = "junit",
                                .extension = ".xml",
                                .description = "a test for each result, as JUnit XML",
                                .render = render_junit,
                                .file = {"a JUnit report of attnparity", is_junit_report}};

}  // namespace attnparity
