#include "reports/json.hpp"

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <cmath>

#include "framework/base/core/error.hpp"
#include "framework/base/numeric/rounding.hpp"
#include "tests/reports/sample.hpp"

using namespace attnparity;
using Catch::Matchers::ContainsSubstring;

namespace {

/// Only the fields that every report of this version has, and one from the future.
constexpr std::string_view minimal_report = R"({
  "format": "attnparity.report/1", "verdict": "fail", "added_later": [1, 2],
  "results": [{"case": "c", "backend": "flash", "device": "host:sm90", "profile": "fused", "layer": 3, "tensor": "lse",
               "verdict": "fail", "causes": [{"id": "wrong-scale", "text": "t"}],
               "stats": {"max_abs": 0.5, "max_rel": 1, "rel_l2": 0.25, "max_ulp": 64, "budget_used": 9.5}}],
  "pairs": [{"case": "c", "a": "flex", "b": "flash", "layer": 0, "mode": "propagated",
             "mismatch_fraction": 0.125, "max_abs": 0.0, "max_rel": 0.0, "bit_identical": true}],
  "tolerances": []})";

std::string edited(std::string_view from, std::string_view to) {
  std::string text(minimal_report);
  return text.replace(text.find(from), from.size(), to);
}

}  // namespace

TEST_CASE("a report survives the trip through JSON") {
  Report report = testing::sample_report(3);
  report.provenance.seed = ~std::uint64_t{0};
  report.results[1].verdict = Verdict::crashed;
  report.results[2].stats.max_abs = 0.1 + 0.2;
  report.pairs[0].mismatch.closeness = {1e-5, 0.5};
  report.amplifications[0].curves[1].leaves_band_at = 2;
  report.mask_audits[0].audit.comparisons[0] = {"a", "b", 9, 1, 2, {{0, 1, 2, 3}}};

  const std::string text = render_json(report);
  const Report copy = parse_json_report(text);
  CHECK(render_json(copy) == text);
  CHECK(copy.provenance.seed == report.provenance.seed);
  CHECK(copy.results[1].verdict == Verdict::crashed);
  CHECK(copy.results[2].stats.max_abs == 0.1 + 0.2);
  CHECK(copy.results[0].stats.row_ulp.histogram == report.results[0].stats.row_ulp.histogram);
  CHECK(copy.pairs[0].mismatch.closeness.rtol == 0.5);
  CHECK(copy.amplifications[0].curves[0].leaves_band_at == std::nullopt);
  CHECK(copy.amplifications[0].curves[1].leaves_band_at == 2);
  CHECK(copy.mask_audits[0].audit.comparisons[0].first_disagreements[0][3] == 3);
}

TEST_CASE("infinity stays a number, and NaN never reads as a small error") {
  Report report = testing::sample_report(1);
  Stats& stats = report.results[0].stats;
  stats.budget_used = infinity;
  stats.rel_l2 = std::nan("");
  stats.worst.got = std::nan("");
  report.results[1].stats.worst.got = -infinity;

  const std::string text = render_json(report);
  CHECK_THAT(text, ContainsSubstring(R"("budget_used": 1.7976931348623157e+308)"));
  CHECK_THAT(text, ContainsSubstring(R"("got": null)"));
  const Report copy = parse_json_report(text);
  CHECK(copy.results[0].stats.budget_used == infinity);
  CHECK(copy.results[0].stats.rel_l2 == infinity);
  CHECK(std::isnan(copy.results[0].stats.worst.got));
  CHECK(copy.results[1].stats.worst.got == -infinity);
}

TEST_CASE("any bytes in a name give valid JSON") {
  Report report;
  report.results = {testing::sample_result("\"caf\u00e9\"\x1b[2J\xff")};
  const std::string text = render_json(report);
  CHECK(text.find_first_of("\x1b\xff") == std::string::npos);
  CHECK(parse_json_report(text).results[0].backend == "\"caf\u00e9\"\x1b[2J\ufffd");
}

TEST_CASE("optional fields read as their defaults, and unknown ones are ignored") {
  const Report report = parse_json_report(minimal_report);
  CHECK(overall_verdict(report) == Verdict::fail);
  CHECK(report.results[0].layer == 3);
  CHECK(report.results[0].stats.budget_used == 9.5);
  CHECK(report.results[0].stats.worst.index.empty());
  CHECK(report.pairs[0].mode == Mode::propagated);
  CHECK(report.pairs[0].mismatch.bit_identical);
  CHECK_FALSE(report.provenance.seed);
}

TEST_CASE("a bad report is refused, with the field") {
  const auto refused = [](const std::string& text, const std::string& message) {
    CHECK_THROWS_AS(parse_json_report(text), InputError);
    CHECK_THROWS_WITH(parse_json_report(text), ContainsSubstring(message));
  };
  refused(edited("report/1", "report/2"), "must be 'attnparity.report/1', got 'attnparity.report/2'");
  refused(edited(R"(, "budget_used": 9.5)", ""), "report.results[0].stats lacks the field 'budget_used'");
  refused(edited("9.5", R"("9.5")"), "report.results[0].stats.budget_used must be a number");
  refused(R"({"format": 1, "format": 2})", "appears twice");
  refused(std::string(100, '['), "levels deep");
  refused(edited("9.5", "NaN"), "bad JSON");
  refused(edited(R"("layer": 3)", R"("layer": -3)"), "report.results[0].layer must be a whole number");
  refused(edited("propagated", "propogated"), "report.pairs[0].mode: unknown value 'propogated'");
  refused(std::string(minimal_report.substr(0, 100)), "bad JSON");
  refused("[]", "report must be an object");
}
