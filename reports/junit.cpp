#include "reports/junit.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <string_view>

#include "framework/report/names.hpp"
#include "reports/gate_summary.hpp"
#include "reports/summary.hpp"
#include "reports/text.hpp"

namespace attnparity {
namespace {

/// The element that marks a verdict in a test case; none for a pass.
std::string_view element_for(Verdict verdict) {
  if (verdict == Verdict::pass) return "";
  if (verdict == Verdict::fail) return "failure";
  return verdict == Verdict::unsupported ? "skipped" : "error";
}

std::string counts(const Group<Result>& results) {
  const auto count = [&](std::string_view element) {
    return std::ranges::count(results, element, [](const Result* result) { return element_for(result->verdict); });
  };
  return fmt::format(R"(tests="{}" failures="{}" errors="{}" skipped="{}")", results.size(), count("failure"),
                     count("error"), count("skipped"));
}

std::string outcome(const Result& result, const Report& report) {
  if (result.verdict == Verdict::unsupported)
    return fmt::format(R"(<skipped message="{}"/>)", markup_text(result.reason));
  std::string body = markup_text(result.reason);
  for (const std::string& sentence : evidence_of(result)) body += '\n' + markup_text(sentence);
  if (const std::string& replay = replay_of(result, report); !replay.empty())
    body += "\nReplay: " + markup_text(replay);
  return fmt::format(R"(<{0} type="{1}" message="{2}">{3}</{0}>)", element_for(result.verdict),
                     verdict_name(result.verdict), markup_text(result.reason), body);
}

std::string test_case(const Result& result, const Report& report) {
  const std::string start = fmt::format(R"(    <testcase classname="{}" name="{}")", markup_text(result.backend),
                                        markup_text(place_of(result)));
  if (result.verdict == Verdict::pass) return start + "/>\n";
  return fmt::format("{}>\n      {}\n    </testcase>\n", start, outcome(result, report));
}

/// A mask whose forms disagree fails a run, so it must be a test too.
Result as_result(const CaseAudit& mask) {
  Result result;
  result.case_name = mask.case_name;
  result.backend = "mask audit";
  result.tensor = "mask";
  result.verdict = mask.audit.agrees() ? Verdict::pass : Verdict::fail;
  if (!mask.audit.agrees()) result.reason = "Two forms of the mask disagree: " + mask.audit.description;
  return result;
}

}  // namespace

std::string render_junit(const Report& report) {
  std::vector<Result> results = results_with_objections(report);
  for (const CaseAudit& mask : report.mask_audits) results.push_back(as_result(mask));
  std::string xml = fmt::format("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites name=\"{}\" {}>\n",
                                markup_text(report.provenance.title), counts(all_of(results)));
  for (const auto& group : group_by(all_of(results), [](const Result& result) { return result.backend; })) {
    xml += fmt::format("  <testsuite name=\"{}\" {}>\n", markup_text(group.front()->backend), counts(group));
    for (const Result* result : group) xml += test_case(*result, report);
    xml += "  </testsuite>\n";
  }
  return xml + "</testsuites>\n";
}

}  // namespace attnparity
