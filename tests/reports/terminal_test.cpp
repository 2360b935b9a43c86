#include "reports/terminal.hpp"

#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <cmath>
#include <sstream>

#include "framework/base/core/words.hpp"
#include "framework/base/numeric/rounding.hpp"
#include "reports/terminal/progress_text.hpp"
#include "reports/text.hpp"
#include "tests/reports/sample.hpp"

using namespace attnparity;
using Catch::Matchers::ContainsSubstring;
using Catch::Matchers::StartsWith;
using testing::sample_report;
using testing::sample_result;
using Lines = std::vector<std::string>;

namespace {

Lines lines_of(const std::string& text, std::string_view containing = "") {
  std::istringstream stream(text);
  Lines lines;
  for (std::string line; std::getline(stream, line);) {
    if (line.find(containing) != std::string::npos) lines.push_back(line);
  }
  return lines;
}

void check_fits(const std::string& text, std::size_t most_lines) {
  INFO(text);
  const Lines lines = lines_of(text);
  CHECK(lines.size() <= most_lines);
  CHECK(text_width(std::ranges::max(lines, {}, text_width)) <= 100);
}

/// The rows of the chart from the top, without their labels.
Lines chart_of(const Amplification& stack) {
  Report report;
  report.amplifications = {stack};
  Lines rows = lines_of(render_details(report), " |");
  for (std::string& row : rows) row.erase(0, row.find('|') + 1);
  return rows;
}

}  // namespace

TEST_CASE("a remark that passing results share is shown once") {
  Report report = testing::sample_report(2);
  for (Result& result : report.results) result.remarks = {{RemarkTag::blind_spots, "No row reached the window."}};
  const std::string text = render_details(report);
  CHECK(text.find("No row reached") != std::string::npos);
  CHECK(text.find("No row reached") == text.rfind("No row reached"));
}

TEST_CASE("ULPs are not shown where they can be huge for a correct kernel") {
  Report report;
  report.results = {sample_result("flash"), sample_result("flash")};
  report.results[1].tensor = Role::dq;
  report.results[1].stats.max_row_ulp = 3e33;
  const std::string text = render_details(report);
  CHECK_THAT(text, ContainsSubstring(" 0.75 ") && !ContainsSubstring("5120") && !ContainsSubstring("e+33"));
}

TEST_CASE("a passing stack fits two screens, and leads with its verdict") {
  const std::string text = render_details(sample_report(24));
  check_fits(text, 60);
  CHECK_THAT(text, StartsWith("PASS  Every difference from fp64 is rounding noise.\n"));
  CHECK_THAT(text, ContainsSubstring("72 results: 72 passed, 0 failed, 0 inconclusive, 0 unsupported"));
  CHECK(text.find("Is it rounding?") < text.find("host:sm90"));
  CHECK_THAT(text, ContainsSubstring("|a - b| > 0.001 + 0.01 |b|"));
  CHECK_THAT(text, ContainsSubstring("mask_mod = dense mask"));
  CHECK(lines_of(text, "40.0%").size() == 9);  // Seven layers and the worst of one pair, and the worst of the other.
  CHECK(text.find('\x1b') == std::string::npos);
}

TEST_CASE("a failure gives its reason, causes, worst element and replay") {
  Report report = sample_report(3);
  for (const int position : {4, 7}) report.results[position].verdict = Verdict::fail;
  report.results[4].reason = "12 elements exceed their budget.";
  report.results[7].stats.budget_used = 28.5;
  const std::string text = render_details(report);
  CHECK_THAT(text, StartsWith("FAIL  flash differs from fp64 by more than rounding can explain.\n"));
  CHECK_THAT(text, ContainsSubstring("FAIL  flash  stack  layer 1  out\n"
                                     "  bf16, batch 1, 14 heads, 145 queries, 145 keys, head dim 64\n"
                                     "  12 elements exceed their budget.\n"
                                     "  Row 20 onward sees one key too many.\n"
                                     "  Worst element [0,3,112,17]: got 0.1182, expected 0.0871 +/- 0.0011\n"
                                     "  It also fails at layer 2 out.\n"
                                     "  Replay: attnparity run stack\n"));
  CHECK_THAT(lines_of(text, "host:sm90").front(), ContainsSubstring("1/3") && ContainsSubstring("28.5"));
}

TEST_CASE("what was not judged stands beside the verdict, with its reason") {
  Report report;
  CHECK_THAT(render_details(report), StartsWith("INCONCLUSIVE  Nothing could be judged."));
  report.results = {sample_result("flash"), sample_result("math")};
  report.results[0].verdict = Verdict::unsupported;
  report.results[0].reason = "It takes 16-bit inputs.";
  const Lines lines = lines_of(render_details(report));
  CHECK_THAT(lines[0], StartsWith("PASS") && ContainsSubstring("not everything could run"));
  CHECK(lines[1].ends_with("Not judged: flash in 1 call."));
  CHECK(lines[3] == "  unsupported: flash (1 result): It takes 16-bit inputs.");
  report.results[1].verdict = Verdict::inconclusive;
  CHECK_THAT(render_details(report), StartsWith("INCONCLUSIVE  Nothing failed, but for math"));
}

TEST_CASE("masks that disagree fail the report, though every result passes") {
  Report report = sample_report(1);
  report.mask_audits.resize(5, report.mask_audits.front());
  report.mask_audits.back().audit.comparisons = {{"mask_mod", "block mask", 100, 1, 0, {{0, 0, 7, 8}}}};
  const std::string text = render_details(report);
  CHECK_THAT(text, StartsWith("FAIL  Two forms of a mask disagree."));
  CHECK_THAT(text, ContainsSubstring("1 visible only in the mask_mod") && ContainsSubstring("(0,0,7,8)"));
}

TEST_CASE("the names of a pair are never clipped") {
  Report report = sample_report(2);
  for (Pair& pair : report.pairs) pair.a = "torch-efficient";
  const std::string text = render_details(report);
  check_fits(text, 60);
  CHECK_THAT(text, ContainsSubstring("torch-efficient vs flash") && ContainsSubstring("torch-efficient vs math"));
}

TEST_CASE("thousands of results with long names still fit") {
  Report report = sample_report(1000);
  for (int i = 0; i < 3000; ++i) {
    Result& result = report.results[i];
    result.backend = std::string(120, 'k') + std::to_string(i % 100);
    result.verdict = static_cast<Verdict>(i % 5);
  }
  report.notes.resize(500, "A note.");
  for (int i = 0; i < 1000; ++i) report.results[1].reason += " And more.";
  const std::string text = render_details(report);
  check_fits(text, 500);
  CHECK_THAT(text, ContainsSubstring("and 36 more failing backends"));
}

TEST_CASE("users' text cannot steer the terminal") {
  const std::string hostile = "x\x1b[2J\r\nPASS\xc2\x9b\u2028\xff";
  Report report = sample_report(2);
  report.provenance = {hostile, hostile, hostile};
  report.results[0] = {hostile, hostile,       hostile, hostile, 0,  TensorId(hostile),
                       hostile, Verdict::fail, hostile, {},      {}, {}};
  report.pairs[0].a = report.amplifications[0].curves[0].backend = report.mask_audits[0].audit.description = hostile;
  report.findings = {{hostile, hostile}};
  report.notes = {hostile};
  const std::string text = render_details(report);
  CHECK(std::ranges::all_of(text, [](char byte) { return byte == '\n' || (byte >= ' ' && byte <= '~'); }));
  CHECK_THAT(text, !ContainsSubstring("\nPASS"));
  const std::string coloured = render_details(report, Colour::on);
  CHECK_THAT(coloured, StartsWith("\x1b[1;31mFAIL") && !ContainsSubstring("\x1b[2J"));
}

TEST_CASE("the chart puts each error at its height, on a log scale") {
  // Eight rows for seven doublings, and seven columns for each layer.
  const Amplification stack{"stack", {{"low", {1, 4}}, {"high", {1, 128}}}, {1, 2}, {2, 8}};
  CHECK(chart_of(stack) ==
        Lines{"          b", "", "", "", "       :::::::", "       :::a:::", "::::::::::::::", ":::*:::"});
}

TEST_CASE("the chart marks NaN, and copes with zeros and a ragged band") {
  const Lines rows = chart_of({"stack", {{"broken", {0, std::nan(""), infinity}}}, {0}, {0, 0, 0, 0}});
  CHECK(rows.front() == "          !      !");
  CHECK(rows.back() == ":::a:::");
}

TEST_CASE("printable keeps real text, and spells out the rest") {
  CHECK(printable("caf\u00e9 \u6ce8\u610f \U0001F600") == "caf\u00e9 \u6ce8\u610f \U0001F600");
  CHECK(printable("a\tb\x7f") == R"(a\x09b\x7f)");
  CHECK(printable("\xc0\xaf") == R"(\xc0\xaf)");          // Overlong.
  CHECK(printable("\xed\xa0\x80") == R"(\xed\xa0\x80)");  // A surrogate.
  CHECK(printable("\xe6\xb3") == R"(\xe6\xb3)");          // Cut short.
}

TEST_CASE("text is wrapped and clipped between characters") {
  CHECK(wrapped("one two three", 7) == Lines{"one two", "three"});
  CHECK(wrapped("a 0123456789 b", 7) == Lines{"a", "01...89", "b"});
  CHECK(clipped("\u00e0\u00e1\u00e2\u00e3\u00e4\u00e5", 5) == "\u00e0...\u00e5");
}

TEST_CASE("rounding a figure never moves it onto a limit") {
  CHECK(budget_figure(1) == "1.00");
  CHECK(budget_figure(1.0001) == "1.01");
  CHECK(budget_figure(infinity) == "inf");
  CHECK(percentage(0) == "0%");
  CHECK(percentage(1e-9) == "<0.01%");
  CHECK(percentage(0.175) == "17.5%");
  CHECK(percentage(0.99999) == ">99.9%");
  CHECK(short_number(1.234e-9) == "1.2e-09");
  CHECK(short_number(24320.4) == "24320");
  CHECK(counted(1234567, "pair") == "1,234,567 pairs");
}

TEST_CASE("shell words are quoted only where they must be") {
  CHECK(shell_command({"--set", "a.b=1,2", "", "q >= k", "it's"}) == R"(--set a.b=1,2 '' 'q >= k' 'it'\''s')");
  CHECK(shell_command({"a\n'b\\"}) == R"($'a\x0a\'b\\')");
}

TEST_CASE("progress is silent on quick work, and sparing in a log") {
  const ProgressState state{"layer 6", 6, 24};
  ProgressText bar(ProgressText::Style::bar);
  CHECK(bar.update(state, 0.2).empty());
  CHECK(bar.finish().empty());
  CHECK(bar.update(state, 2) == "\r\x1b[K[######                  ] 6/24 done, 2 s: layer 6");
  CHECK(bar.finish() == "\r\x1b[K");

  ProgressText log(ProgressText::Style::lines);
  CHECK(log.update(state, 9).empty());
  CHECK(log.update(state, 11) == "attnparity: 6/24 done, 11 s: layer 6\n");
  CHECK(log.update(state, 12).empty());
  CHECK(log.finish().empty());
}
