#include "reference/reference.hpp"

#include <hwy/targets.h>

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>

#include "framework/base/core/parallel.hpp"
#include "framework/judge/judge.hpp"
#include "framework/judge/mismatch.hpp"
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
  const Problem problem = problem_of(R"({"batch": 2, "heads": 4, "seq_len": 333, "mask": "documents"})");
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

TEST_CASE("a long cache gets the same budget whether its fp32 forms are stored or made as they are needed") {
  const Problem many = problem_of(R"({"heads": 17, "kv_heads": 1, "q_len": 1, "kv_len": 65536})");
  const Problem one(many.q().sliced(1, 0, 1), many.k(), many.v());
  const auto of_many = make_oracle(many);
  const auto of_one = make_oracle(one);
  const BudgetSpec spec = budget_spec(one, {});
  const Expectation& stored = of_many->expectation(spec);
  const Expectation& made = of_one->expectation(spec);
  CHECK(made.rows[0].gain_sigma > 0);
  CHECK(made.rows[0].gain_sigma == stored.rows[0].gain_sigma);
  CHECK(std::equal(made.allowance.begin(), made.allowance.end(), stored.allowance.begin()));
  CHECK(std::equal(made.score_tilt.begin(), made.score_tilt.end(), stored.score_tilt.begin()));
}

}  // namespace
}  // namespace attnparity
