#include "reports/html.hpp"

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <cmath>
#include <limits>

#include "framework/base/numeric/rounding.hpp"
#include "framework/call/mask/expression.hpp"
#include "reports/html/charts.hpp"
#include "reports/html/charts/scale.hpp"
#include "reports/json.hpp"
#include "reports/terminal.hpp"
#include "tests/reports/sample.hpp"

namespace attnparity::html {
namespace {

using testing::sample_report;
using testing::sample_result;
using Texts = std::vector<std::string>;

constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();
constexpr double largest = std::numeric_limits<double>::max();
constexpr std::size_t size_limit = 2'000'000;

bool has(const std::string& page, const std::string& text) { return page.find(text) != std::string::npos; }

/// Everything between a `before` and the next `after`.
Texts between(const std::string& page, const std::string& before, const std::string& after) {
  Texts found;
  for (auto at = page.find(before); at != std::string::npos; at = page.find(before, at)) {
    at += before.size();
    found.push_back(page.substr(at, page.find(after, at) - at));
  }
  return found;
}

bool has_sound_geometry(const std::string& page) {
  for (const std::string name : {"x", "y", "d", "width", "height"}) {
    for (const std::string& value : between(page, " " + name + "=\"", "\"")) {
      if (has(value, "nan") || has(value, "inf") || has(value, "e+")) return false;
      if (name.size() > 1 && value.starts_with('-')) return false;
    }
  }
  return true;
}

/// Every section, with `name` for each text and `figure` for many numbers.
Report full_report(const std::string& name, double figure) {
  Report report = sample_report(3);
  report.provenance = {name, name, name, 7};
  report.findings = {{name, name}};
  report.notes = {name};
  for (const Verdict verdict : {Verdict::fail, Verdict::fail, Verdict::inconclusive, Verdict::unsupported}) {
    Result result{name,
                  name,
                  name,
                  name,
                  0,
                  TensorId(name),
                  name,
                  verdict,
                  name,
                  sample_result(name).stats,
                  {{name, figure}},
                  {{name, name}},
                  {{RemarkTag::other, name}},
                  name};
    result.stats.budget_used = result.stats.rel_l2 = result.stats.ulp.p50 = figure;
    result.stats.budget_histogram = {5, 0, 1};
    result.stats.map = {2, 3, {{0, figure}, {0.5, 7}}};
    report.results.push_back(result);
  }
  for (const Index layer : {0, 1})
    report.pairs.push_back({name, name, name, layer, Mode::isolated, {{}, 9, 1, figure, figure}});
  report.amplifications.push_back({name, {{name, {figure, 0.1}}}, {figure, 0}, {figure, 1}});
  report.tolerances = {{name, name, name, 0, TensorId(name), figure, 0.5, Mode::isolated, 1e-3, 2, {name}}};
  report.mask_audits = {{name, audit_mask(expression_mask({1, 1, 9, 9}, "q_idx >= kv_idx"))}};
  report.mask_audits[0].audit.description = name;
  report.mask_audits[0].audit.comparisons = {{name, name, 81, 1, 0, {{0, 0, 1, 2}}}};
  report.gate = {
      .suite = name, .consistency = {{name, name, false}}, .objections = {{name, name, Role::dq, name, name}}};
  const LogitComparison logits{name, name, 9, figure, figure, 0.5, 0, figure};
  report.model = {
      name, {name}, {{name, 0}}, 2, {logits}, logits, {{name, name, 0, 1, 2, 3, name, name, figure, figure}}};
  return report;
}

TEST_CASE("the page opens with the verdict, and has only the sections that apply") {
  const std::string empty = render_html({});
  CHECK(has(between(empty, "<h1>", "</h1>").at(0), "inconclusive</span> Nothing could be judged."));
  CHECK(between(empty, "<h2>", "</h2>") == Texts{"This run"});
  CHECK(has(between(render_html(sample_report(2)), "<h1>", "</h1>").at(0), "pass</span> Every difference"));
  Report failing = full_report("mine", 2);
  for (Result& result : failing.results) result.tensor = TensorId("out");
  const std::string full = render_html(failing);
  CHECK(has(between(full, "<h1>", "</h1>").at(0), "fail</span> mine is wrong"));
  CHECK(between(full, "<h2>", "</h2>") == Texts{"Findings", "What is wrong", "Failures", "Amplification",
                                                "The whole model", "Each backend against fp64", "The gate",
                                                "Where the error lies", "Backend against backend", "The mask",
                                                "Tolerances to copy", "This run"});
}

TEST_CASE("saved JSON gives the same page") {
  Report report = full_report("mine", 0.3);
  report.mask_audits[0].audit.comparisons[0].disagreements = {1, 1, {".", "..#"}};
  const std::string page = render_html(report);
  CHECK(has(page, "query 1, key 2: disagree"));
  CHECK(bool(render_html(parse_json_report(render_json(report))) == page));
}

TEST_CASE("users' text stays text") {
  const std::string page = render_html(full_report("<u a=\"'>&\x1b\xff", 2));
  CHECK(has(page, R"(&lt;u a=&quot;'&gt;&amp;\x1b\xff)"));
  for (const char* raw : {"<u", "a=\"", "\x1b", "\xff", "&amp;lt;"}) CHECK(!has(page, raw));
}

TEST_CASE("no number breaks a chart") {
  const double figure = GENERATE(not_a_number, infinity, -infinity, 0.0, -1.0, largest, -largest, 5e-324);
  CAPTURE(figure);
  CHECK(has_sound_geometry(render_html(full_report("mine", figure))));
  for (const Spacing spacing : {Spacing::linear, Spacing::whole, Spacing::log}) {
    for (const double other : {figure, -figure, 1.0}) {
      const LineChart chart{"t", {"x", spacing}, {"y", spacing}, {{"l", {{figure, other}, {other, figure}}}}};
      CHECK(has_sound_geometry(draw(chart).source()));
    }
  }
  CHECK(!has_sound_geometry(R"(<path d="M1 nan">)"));
}

TEST_CASE("ragged and oversized arrays are cut to what can be drawn") {
  Report report = full_report("mine", 2);
  constexpr Index huge = std::numeric_limits<Index>::max();
  report.results[9].stats.map = {0, huge, {{}, std::vector<double>(5000, 2), {1}}};
  report.results[9].stats.budget_histogram = {huge, huge};
  report.amplifications[0].band_low.clear();
  report.amplifications[0].curves[1].rel_l2.clear();
  report.mask_audits[0].audit.picture = {huge, 0, 1, {0, huge, Texts(500, std::string(500, '<'))}, {1, 1, {"", "#"}}};
  report.mask_audits[0].audit.comparisons[0].disagreements.rows = {"", std::string(900, '#')};
  report.model->implementations[0].first_bad_layer = 99;
  const std::string page = render_html(report);
  CHECK(has_sound_geometry(page));
  CHECK(page.size() < 200'000);
}

TEST_CASE("a huge gate stays small, and shows its failure first") {
  Report report;
  report.gate = {.suite = "full"};
  for (int i = 0; i < 400; ++i) {
    for (int backend = 0; backend < 20; ++backend) {
      Result& result = report.results.emplace_back(sample_result("backend" + std::to_string(backend)));
      result.case_name = "case" + std::to_string(i);
    }
  }
  report.results.back().verdict = Verdict::fail;
  const std::string page = render_html(report);
  CHECK(page.size() < size_limit / 4);
  const std::string table = between(page, "by case and backend", "</table>").at(0);
  CHECK(between(table, "<th>", "</th>").at(0) == "backend19");
  CHECK(between(table, "<td class=\"text\">", "</td>").at(0) == "case399");
  CHECK(has(page, "Not shown: 300 rows"));
}

TEST_CASE("the lines to copy are those of the terminal") {
  Report report;
  report.tolerances = {{"c", "flash", "reference", 0, Role::out, 0.002, 0.008},
                       {"c", "flash", "reference", 1, Role::out, 0.004, 0.008},
                       {"c", "flash", "reference", 1, Role::out, 0.5, 0.008, Mode::propagated}};
  const Texts lines = between(render_html(report), "<pre>", "</pre>");
  REQUIRE(lines.size() == 2);
  CHECK(has(lines[0], "atol=0.004, rtol=0.008"));
  for (const std::string& line : lines) CHECK(has(render_details(report), "  " + line + '\n'));
}

TEST_CASE("the mask's picture has its shares, blocks and disagreements, at any length") {
  const Mask causal = expression_mask({1, 2, 200, 300}, "q_idx + 100 >= kv_idx");
  const MaskAudit audit = audit_mask(causal);
  const MaskGrid& visible = audit.picture.visible;
  CHECK((visible.queries_per_cell == 8 && visible.keys_per_cell == 8 && visible.rows.size() == 25));
  CHECK(visible.rows.at(0) == std::string(12, '#') + "91" + std::string(24, '.'));  // 58 and 10 of 64 pairs.
  CHECK(audit.picture.blocks.rows == Texts{"55.", "#55"});
  CHECK(audit.comparisons.at(0).disagreements.rows.empty());

  const Mask other =
      expression_mask(causal.shape(), "(q_idx + 100 >= kv_idx) | ((h == 1) & (q_idx == 130) & (kv_idx == 299))");
  Texts expected(25, std::string(38, '.'));
  expected[16][37] = '0';
  CHECK(compare_masks(causal, "a", other, "b").disagreements.rows == expected);

  Report report = sample_report(24);
  report.mask_audits = {{"stack", audit_mask(expression_mask({1, 1, 2102, 2102}, "(q_idx * kv_idx) % 4099 < 2050"))}};
  CHECK(report.mask_audits[0].audit.picture.visible.rows.size() == 33);
  CHECK(render_html(report).size() < size_limit / 4);
}

TEST_CASE("scales put values at their ticks, and 0 below a logarithm") {
  const Scale linear({"", Spacing::linear}, {0.3, 9.2}, 0, 100);
  CHECK(linear(5) == 50);
  CHECK((linear.ticks().at(1).label == "2" && linear.ticks().at(1).position == linear(2)));
  const Scale log({"", Spacing::log}, {0, 2e-5, 0.07}, 0, 100);
  CHECK((log.ticks().at(0).label == "0" && log(0) == 0));
  CHECK((log.ticks().at(1).label == "1e-5" && std::abs(log(1e-5) - 10) < 1e-9));
  CHECK(std::abs(log(1e-3) - 55) < 1e-9);
  CHECK(log(not_a_number) == 100);
}

TEST_CASE("a long line keeps its spike and its NaN") {
  Line line{"loss"};
  for (int step = 0; step < 50'000; ++step) line.points.push_back({static_cast<double>(step), 0});
  const auto drawn = [&] { return draw(LineChart{"t", {"step"}, {"loss"}, {line}}).source(); };
  const auto reaches_top = [&] { return has(between(drawn(), "class=\"line s0\" d=\"", "\"").at(0), " 12L"); };
  CHECK((!reaches_top() && !has(drawn(), "off-scale")));
  line.points[12'345].y = 1;
  line.points[33'333].y = not_a_number;
  CHECK(reaches_top());
  CHECK(between(drawn(), "class=\"off-scale\"", ">").size() == 2);  // In the chart and in its key.
  CHECK(drawn().size() < 30'000);
}

TEST_CASE("charts give their values on hover") {
  const LineChart lines{"t", {"step"}, {"loss"}, {{"a", {{3, 0.25}}}}, {{"noise", {{3, 0.125, 0.5}}}}};
  CHECK(between(draw(lines).source(), "<title>", "</title>") == Texts{"step 3\na: 0.25\nnoise: 0.125 to 0.5"});
  CHECK(has(draw(IntervalChart{"t", {"x"}, {{"a", 1, -2, 3}}}).source(), "a: 1 (bar from -2 to 3)"));
  CHECK(has(draw(Histogram{"t", "x", {{"1", "low", 3}, {"2", "high", 1}}}).source(), "high: 1 element (25.0%)"));
  const Cell cell{Shade::light, "0.3"};
  CHECK(between(draw(HeatMap{"t", {"key", 8, 12}, {"head", 1}, {}, {{cell, cell}}}).source(), "<title>", "</title>") ==
        Texts{"head 0, key 0 to 11: 0.3"});
  CHECK((draw(LineChart{}).empty() && draw(IntervalChart{}).empty() && draw(Histogram{}).empty() &&
         draw(HeatMap{}).empty()));
}

}  // namespace
}  // namespace attnparity::html
