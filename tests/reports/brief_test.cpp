#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <cmath>

#include "framework/base/core/words.hpp"
#include "framework/call/problem/wording.hpp"
#include "reports/formats.hpp"
#include "reports/html.hpp"
#include "reports/terminal.hpp"
#include "reports/text.hpp"
#include "tests/reports/sample.hpp"

using namespace attnparity;
using Catch::Matchers::ContainsSubstring;
using Catch::Matchers::StartsWith;

namespace {

void check_one_screen(const std::string& text) {
  INFO(text);
  CHECK(std::ranges::count(text, '\n') <= Page::screen_lines);
  std::size_t start = 0;
  for (std::size_t end = text.find('\n'); end != std::string::npos; start = end + 1, end = text.find('\n', start)) {
    CHECK(text_width(text.substr(start, end - start)) <= Page::width);
  }
}

/// Every list is long, and so is every text in it.
Report crowded_report() {
  std::string long_text;
  for (int i = 0; i < 300; ++i) long_text += "and more ";
  Report report = testing::sample_report(200);
  for (std::size_t i = 0; i < report.results.size(); ++i) {
    Result& result = report.results[i];
    result.backend = std::string(120, 'k') + std::to_string(i % 101);
    result.verdict = static_cast<Verdict>(i % 5);
    result.reason = std::to_string(i) + long_text;
    result.replay = i % 2 == 0 ? "attnparity check case" : "";
    result.causes.resize(9, {"id", long_text});
    for (std::size_t tag = 0; tag < remark_tag_names.size(); ++tag) {
      result.remarks.push_back({static_cast<RemarkTag>(tag), result.reason});
    }
  }
  report.provenance.title = long_text;
  report.asked.resize(50, {Asked::Kind::tensor, "y", long_text, long_text});
  report.mask_audits.front().audit.comparisons.resize(20, {long_text, "block mask", 100, 1, 0, {}});
  report.findings.resize(20, {long_text, long_text});
  report.notes.resize(500, long_text);
  return report;
}

}  // namespace

TEST_CASE("whatever a report holds, it fits one screen and counts what it leaves out") {
  Report report = crowded_report();
  const std::string text = render_terminal(report);
  check_one_screen(text);
  CHECK_THAT(text, ContainsSubstring("more open items") && ContainsSubstring("619 more notes"));
  report.findings.clear();
  for (int i = 0; i < 50; ++i) report.tolerances.push_back({"stack", std::to_string(i), "b"});
  check_one_screen(render_terminal(report));
}

TEST_CASE("the curve gives way before an open item or a note does") {
  Report report = testing::sample_report(24);
  CHECK_THAT(render_terminal(report), ContainsSubstring("Amplification"));
  for (int i = 0; i < 6; ++i) {
    report.asked.push_back({Asked::Kind::tensor, "y", "Open " + std::to_string(i), "Settle " + std::to_string(i)});
    report.notes.push_back("Note " + std::to_string(i));
  }
  const std::string text = render_terminal(report);
  check_one_screen(text);
  CHECK_THAT(text, ContainsSubstring("Settle 5") && ContainsSubstring("Note 5") && !ContainsSubstring("Amplification"));
}

TEST_CASE("a pass says why a backend did not run, and no format counts that against it") {
  Report report;
  report.results.resize(3, testing::sample_result("flash"));
  report.results[2].tensor = Role::dq;
  for (const int refused : {1, 2}) {
    report.results[refused].verdict = Verdict::unsupported;
    report.results[refused].reason = "It takes 16-bit inputs.";
  }
  CHECK_THAT(render_terminal(report), ContainsSubstring("  Not run  flash (2 results): It takes 16-bit inputs.\n"));
  for (const std::string& text : {render_details(report), markdown_report.render(report), render_html(report)}) {
    CHECK_THAT(text,
               ContainsSubstring("1/1") && ContainsSubstring("not run") && ContainsSubstring("often come near 1"));
  }
}

TEST_CASE("the headline does not blame an output that is right, whose backend has no other name") {
  Report report;
  for (const Role role : {Role::out, Role::dq, Role::dk}) {
    Result& result = report.results.emplace_back(testing::sample_result("out"));
    result.tensor = role;
    if (role != Role::out) result.verdict = Verdict::fail;
  }
  CHECK_THAT(render_terminal(report), StartsWith("FAIL  dq and dk differ from fp64"));
  report.results[0].verdict = Verdict::fail;
  CHECK_THAT(render_terminal(report), StartsWith("FAIL  out differs from fp64"));
}

TEST_CASE("a stack that stopped has no loss to be off by") {
  Report report = testing::sample_report(3);
  Curve& curve = report.amplifications.front().curves.front();
  curve.loss = curve.logits_rel_l2 = std::nan("");
  CHECK_THAT(render_details(report) + render_html(report),
             !ContainsSubstring("NaN</td>") && !ContainsSubstring("by NaN"));
}

TEST_CASE("users' text cannot steer the terminal from the one screen") {
  const std::string hostile = "x\x1b[2J\r\nPASS\xff";
  Report report = testing::sample_report(2);
  report.provenance = {hostile, hostile, hostile};
  report.results[0].verdict = Verdict::fail;
  report.results[0].backend = report.results[0].problem = report.amplifications[0].curves[0].backend = hostile;
  report.findings = {{hostile, hostile}};
  report.notes = {hostile};
  const std::string text = render_terminal(report);
  CHECK(std::ranges::all_of(text, [](char byte) { return byte == '\n' || (byte >= ' ' && byte <= '~'); }));
  CHECK_THAT(text, !ContainsSubstring("\nPASS"));
}

TEST_CASE("a problem is put in words, and other text is left alone") {
  CHECK(problem_in_words("bf16 2x1x1/257x128") == "bf16, batch 2, 1 head, 1 query, 257 keys, head dim 128");
  CHECK(problem_in_words("fp32 1x8/2x4x64/32") ==
        "fp32, batch 1, 8 heads on 2 KV heads, 4 queries, 4 keys, head dim 64, value dim 32");
  for (const char* other : {"", "bf16", "bf16 1x2x3", "bf16 1x2x3x", "bf16 1x2x3x4/5/6", "bf16 1x2x3x4 more"}) {
    CHECK(problem_in_words(other) == other);
  }
}
