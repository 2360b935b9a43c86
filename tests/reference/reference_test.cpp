#include "reference/reference.hpp"

#include <hwy/targets.h>

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>

#include "framework/base/core/parallel.hpp"
#include "framework/call/problem/cut.hpp"
#include "framework/judge/judge.hpp"
#include "framework/judge/mismatch.hpp"
#include "framework/judge/pool_sample.hpp"
#include "scenarios/scenario.hpp"

namespace attnparity {
namespace {

Problem problem_of(const std::string& json) { return make_problem(parse_scenario(json)); }

/// The largest difference, over the largest finite magnitude.
double relative_difference(const Tensor& a, const Tensor& b) {
  double largest = 0;
  for (const double x : b.values()) largest = std::isfinite(x) ? std::max(largest, std::abs(x)) : largest;
  return measure_mismatch(a, b).max_abs / largest;
}

TEST_CASE("the tiled reference agrees with the plain one on every instruction set") {
  const std::string json = GENERATE(
      R"({"heads": 2, "seq_len": 1, "head_dim": 1})", R"({"heads": 2, "seq_len": 300, "mask": "causal"})",
      R"({"batch": 2, "heads": 6, "kv_heads": 2, "q_len": 37, "kv_len": 259, "head_dim": 19, "value_dim": 41,
          "dtype": "fp16", "mask": "documents", "layout": "sbhd", "view": "sliced"})",
      R"({"heads": 3, "q_len": 150, "kv_len": 70, "head_dim": 300, "dtype": "fp32", "mask": "causal", "sinks": 2})",
      R"({"heads": 3, "q_len": 90, "kv_len": 140, "softcap": 3, "alibi": true, "bias": 1, "scale": -0.2})",
      R"({"heads": 1, "seq_len": 700, "inputs": "peaked", "mask": {"preset": "sliding-window", "window": 9}})",
      R"({"heads": 4, "kv_heads": 2, "q_len": 270, "kv_len": 900, "head_dim": 8, "value_dim": 88})",
      R"({"batch": 2, "heads": 2, "seq_len": 130, "mask": "padding", "inputs": {"junk": 1e30}})");
  CAPTURE(json);
  const Problem problem = problem_of(json);
  const Outputs plain = plain_attention(problem);
  for (const std::int64_t target : hwy::SupportedAndGeneratedTargets()) {
    hwy::SetSupportedTargetsForTest(target | HWY_STATIC_TARGET);
    const auto oracle = make_oracle(problem);
    CHECK(relative_difference(oracle->exact().out, plain.out) < 1e-12);
    CHECK(relative_difference(*oracle->exact().lse, *plain.lse) < 1e-12);
    CHECK(judge_outputs(*oracle, {}, {plain.out.to(problem.dtype()), plain.lse})[0].verdict == Verdict::pass);
  }
  hwy::SetSupportedTargetsForTest(0);
}

TEST_CASE("the reference, its budgets and the statistics have the same bits on any thread count") {
  const Problem problem = problem_of(GENERATE(R"({"batch": 2, "heads": 4, "seq_len": 333, "mask": "documents"})",
                                              R"({"heads": 2, "kv_heads": 1, "q_len": 300, "kv_len": 1200})",
                                              R"({"batch": 3, "heads": 8, "kv_heads": 2, "q_len": 1, "kv_len": 900})"));
  const BudgetSpec spec = budget_spec(problem, {});
  set_thread_count(1);
  const auto single = make_oracle(problem);
  const Outputs rounded{single->exact().out.to(DType::bf16)};
  const Stats stats = judge_outputs(*single, {}, rounded)[0].stats;
  for (const int threads : {2, 7}) {
    set_thread_count(threads);
    const auto oracle = make_oracle(problem);
    CHECK(oracle->expectation(spec).allowance == single->expectation(spec).allowance);
    CHECK(bit_identical(oracle->exact().out, single->exact().out));
    CHECK(bit_identical(*oracle->exact().lse, *single->exact().lse));
    CHECK(judge_outputs(*oracle, {}, rounded)[0].stats.rel_l2 == stats.rel_l2);
  }
  set_thread_count(0);
}

/// The refined allowance over the streamed one, in some rows.
std::vector<double> widenings(const std::string& json, const std::string& profile) {
  const Problem problem = problem_of(json);
  const BudgetSpec spec = budget_spec(problem, named_profile(profile));
  const auto oracle = make_oracle(problem);
  const std::vector<Index> rows{399, 3, 150, 64, 280};
  const std::vector<RefinedRow> refined = oracle->refine(spec, rows);
  std::vector<double> ratios;
  for (std::size_t i = 0; i < rows.size(); ++i) {
    for (Index c = 0; c < 64; ++c)
      ratios.push_back(refined[i].allowance[c] / oracle->expectation(spec).allowance[rows[i] * 64 + c]);
  }
  std::ranges::sort(ratios);
  return ratios;
}

TEST_CASE("refining changes an ordinary budget little, and widens one with repeated tokens") {
  const std::string profile = GENERATE("fused", "exact", "eager");
  CAPTURE(profile);
  const auto ordinary = widenings(R"({"heads": 1, "seq_len": 400, "mask": "causal", "sinks": 1})", profile);
  CHECK(ordinary.front() > 0.8);
  CHECK(ordinary[ordinary.size() / 2] < 1.25);
  const auto repeated = widenings(R"({"heads": 1, "seq_len": 400, "inputs": "repeated"})", profile);
  CHECK(repeated.front() > 0.8);
  if (profile != "exact") CHECK(repeated[repeated.size() / 2] > 2);
}

TEST_CASE("heads that share a strip get what each gets alone") {
  const std::string json =
      GENERATE(R"({"heads": 6, "kv_heads": 1, "q_len": 1, "kv_len": 700, "alibi": true, "sinks": 1, "bias": 1})",
               R"({"heads": 17, "kv_heads": 1, "q_len": 3, "kv_len": 400, "mask": "(kv_idx // 64 + h) % 3 > 0"})",
               R"({"heads": 4, "kv_heads": 1, "seq_len": 300, "mask": "q_idx >= kv_idx + 40 * h"})");
  CAPTURE(json);
  const Problem many = problem_of(json);
  Cut last = Cut::whole(many.shape());
  last.heads.begin = last.heads.end - 1;
  const Problem one = cut_problem(many, last);
  const auto of_many = make_oracle(many);
  const auto of_one = make_oracle(one);
  const BudgetSpec spec = budget_spec(one, {});
  const Expectation& shared = of_many->expectation(spec);
  const Expectation& alone = of_one->expectation(spec);
  CHECK(relative_difference(shared.centre.sliced(1, last.heads.begin, last.heads.end), alone.centre) < 1e-13);
  const auto own_sigmas = std::span(shared.sigma).last(alone.sigma.size());
  CHECK(std::ranges::equal(own_sigmas, alone.sigma, [](float a, float b) { return std::abs(a - b) <= 1e-4F * b; }));
  CHECK(
      std::ranges::equal(std::span(shared.rows).last(alone.rows.size()), alone.rows, [](const auto& a, const auto& b) {
        return a.visible_keys == b.visible_keys && a.is_pooled == b.is_pooled &&
               std::abs(a.gain_sigma - b.gain_sigma) <= 1e-4 * b.gain_sigma;
      }));
}

/// Of each element of the rows that are pooled, or of the others: its allowance, over that where all are pooled.
std::vector<double> narrowings(const Problem& problem, bool is_pooled) {
  const auto oracle = make_oracle(problem);
  BudgetSpec spec = budget_spec(problem, {});
  const Expectation& spared = oracle->expectation(spec);
  spec.pools_every_row = true;
  const Expectation& whole = oracle->expectation(spec);
  std::vector<double> ratios;
  for (std::size_t i = 0; i < whole.allowance.size(); ++i) {
    if (spared.rows[i / 64].is_pooled == is_pooled && whole.allowance[i] > 0)
      ratios.push_back(spared.allowance[i] / whole.allowance[i]);
  }
  std::ranges::sort(ratios);
  return ratios;
}

TEST_CASE("a row outside the pooled sample gets a budget that is never wider, and seldom much narrower") {
  const std::string settings =
      GENERATE("seed=1", "dtype=fp16", "inputs=peaked", "sinks=6", "scale=0.01", "mask=documents");
  CAPTURE(settings);
  const Problem problem = make_problem(parse_scenario(R"({"heads": 1, "q_len": 600, "kv_len": 1500})", {settings}));
  const std::vector<double> others = narrowings(problem, false);
  REQUIRE(others.size() == (600 - pooled_rows) * 64);
  CHECK(others.back() < 1.001);
  CHECK(others[others.size() / 2] > 0.8);
  CHECK(others.front() > 0.5);
  if (settings == "seed=1") CHECK(others[others.size() / 2] < 0.95);
  const std::vector<double> pooled = narrowings(problem, true);
  CHECK(pooled.front() > 0.99);
  CHECK(pooled.back() < 1.01);
}

TEST_CASE("a light key with a large value keeps its part in the budget") {
  const Problem plain = problem_of(R"({"heads": 1, "q_len": 600, "kv_len": 1500})");
  const Tensor v = plain.v().clone();
  v.set({0, 0, 700, 5}, 2000);
  CHECK(narrowings(Problem(plain.q(), plain.k(), v), false).front() > 0.4);
}

TEST_CASE("the pooled sample is drawn from the rows that see a key, and the others have no budget") {
  const Problem problem =
      problem_of(R"({"heads": 2, "seq_len": 900, "mask": "(kv_idx < 70) * q_idx >= 200 + 600 * h"})");
  const auto oracle = make_oracle(problem);
  const Expectation& expectation = oracle->expectation(budget_spec(problem, {}));
  const auto pooled_in = [&](Index h) {
    return std::ranges::count_if(std::span(expectation.rows).subspan(h * 900, 900),
                                 [](const RowExpectation& row) { return row.is_pooled && row.visible_keys > 0; });
  };
  CHECK(pooled_in(0) == pooled_rows);
  CHECK(pooled_in(1) == 100);
  CHECK(std::ranges::count(std::span(expectation.allowance).first(200 * std::size_t{64}), 0.0F) == 200 * Index{64});
}

}  // namespace
}  // namespace attnparity
