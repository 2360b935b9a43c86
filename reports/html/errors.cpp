#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <ranges>
#include <tuple>

#include "framework/base/core/words.hpp"
#include "framework/call/problem/wording.hpp"
#include "reports/html/charts.hpp"
#include "reports/html/layout.hpp"
#include "reports/html/sections.hpp"
#include "reports/summary.hpp"
#include "reports/text.hpp"

namespace attnparity::html {
namespace {

constexpr Index widest_problem = 120;
constexpr Index most_results = 15;
constexpr Index most_tests = 12;
constexpr Index most_map_cells = 16;

Markup ulp_histogram(const UlpDistribution& ulps, const char* title) {
  Histogram histogram{title, fmt::format("error in ULPs, up to (median {}, 99% within {})", short_number(ulps.p50),
                                         short_number(ulps.p99))};
  for (int i = 0; i < UlpDistribution::bins; ++i) {
    const double top = std::exp2(i - 1);
    const double bottom = i == 0 ? 0 : top / 2;
    const bool is_open = i + 1 == UlpDistribution::bins;
    histogram.bins.push_back(
        {is_open ? "more" : fmt::format("{:g}", top),
         is_open ? fmt::format("above {:g} ULPs", bottom) : fmt::format("{:g} to {:g} ULPs", bottom, top),
         ulps.histogram[i]});
  }
  return draw(histogram);
}

Markup budget_histogram(const Stats& stats) {
  const Index last = std::ssize(stats.budget_histogram) - 1;
  Histogram histogram{
      .title = "Error against budget", .x_title = "share of the element's budget, up to", .limit = last};
  for (Index i = 0; i < last; ++i) {
    const double top = static_cast<double>(i + 1) / last;
    histogram.bins.push_back(
        {fmt::format("{:g}", top), fmt::format("{:g} to {:g}", top - 1.0 / last, top), stats.budget_histogram[i]});
  }
  histogram.bins.push_back({"over", "over budget", stats.budget_histogram.back()});
  return draw(histogram);
}

Shade shade_of(double share) {
  if (!(share <= 1)) return Shade::alarm;
  return static_cast<Shade>(std::ceil(std::max(share, 0.0) * static_cast<int>(Shade::full)));
}

Markup error_map(const Result& result) {
  const ErrorMap& errors = result.stats.map;
  const bool by_key = tokens_of(result.tensor.role()) == Tokens::keys;
  HeatMap map{"Largest share of the budget, by head and row",
              {by_key ? "key" : "query", errors.rows_per_cell},
              {"batch × head", errors.heads_per_cell},
              {{Shade::none, "0"}}};
  for (const double top : {0.2, 0.4, 0.6, 0.8, 1.0}) map.key.push_back({shade_of(top), fmt::format("≤ {:g}", top)});
  map.key.push_back({Shade::alarm, "over"});
  for (const auto& shares : errors.cells | std::views::take(most_map_cells)) {
    auto& row = map.rows.emplace_back();
    for (const double share : shares | std::views::take(most_map_cells))
      row.push_back({shade_of(share), budget_figure(share)});
  }
  return draw(map);
}

Markup remarks_on(const Result& result) {
  const Stats& stats = result.stats;
  Markup tests;
  for (const TestOutcome& test : result.tests | std::views::take(most_tests)) {
    const Markup outcome = short_name(test.name) + " " + budget_figure(test.budget_used);
    tests +=
        (tests.empty() ? "Budget used by each test: " : ", ") + (test.budget_used <= 1 ? outcome : alarming(outcome));
  }
  Markup text = remark(tests);
  if (stats.non_finite > 0) text += remark(alarming(counted(stats.non_finite, "element") + " with NaN or infinity"));
  if (stats.empty_rows > 0) {
    text += remark(fmt::format("{} with no visible key, and values up to {}: only NaN and infinity fail there.",
                               counted(stats.empty_rows, "row"), short_number(stats.empty_rows_max_abs)));
  }
  if (is_failure(result)) return text;  // Its card has the rest.
  if (stats.budget_histogram.back() > 0) {
    text += remark("The charts show shares of a first, quick budget, which a row may exceed without failing.");
  }
  for (const Remark& said : result.remarks | std::views::take(most_tests)) text += remark(said.text);
  return text;
}

Markup result_in_detail(const Result& result, Fold fold) {
  const Stats& stats = result.stats;
  const Markup charts = budget_histogram(stats) + error_map(result) +
                        ulp_histogram(stats.row_ulp, "Error in ULPs of the row's largest element") +
                        ulp_histogram(stats.ulp, "Error in ULPs of the element itself, which is huge near 0");
  const std::string place = fmt::format(" {}, layer {}, {}", short_name(result.case_name), result.layer,
                                        short_name(problem_in_words(result.problem), widest_problem));
  return folded(badge(result.verdict) + " " + short_name(result.backend) + ", " + short_name(result.tensor.name()) +
                    styled("span", "faint", place),
                remarks_on(result) + side_by_side(charts), fold);
}

const Result* most_telling(const Group<Result>& results) {
  const auto failure = std::ranges::find_if(results, [](const Result* result) { return is_failure(*result); });
  if (failure != results.end()) return *failure;
  return std::ranges::max(results, {}, [](const Result* result) { return result->stats.budget_used; });
}

}  // namespace

Markup errors_section(const Report& report) {
  const auto measured = those_of(report.results, [](const Result& result) { return result.stats.elements > 0; });
  Group<Result> chosen;
  for (const auto& group :
       group_by(measured, [](const Result& result) { return std::tie(result.backend, result.tensor); })) {
    chosen.push_back(most_telling(group));
  }
  std::ranges::stable_partition(chosen, [](const Result* result) { return is_failure(*result); });
  Markup details;
  for (const Result* result : chosen | std::views::take(most_results)) {
    details += result_in_detail(*result, details.empty() ? Fold::open : Fold::closed);
  }
  return section("Where the error lies",
                 "For each backend and tensor: its first failure, or else the result that used most of its budget.",
                 details + omitted(std::ssize(chosen) - most_results, "tensor"));
}

}  // namespace attnparity::html
