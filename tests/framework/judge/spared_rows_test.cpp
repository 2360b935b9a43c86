// Rows outside a long head's pooled sample have a narrower budget, which the screens for a useless budget see too.
#include <catch2/catch_test_macros.hpp>
#include <cmath>
#include <set>

#include "framework/judge/blind_budget.hpp"
#include "framework/judge/judge.hpp"
#include "framework/judge/tensor_verdict.hpp"
#include "reference/reference.hpp"
#include "tests/support/tensors.hpp"

namespace attnparity::testing {
namespace {

const Shape long_head{.q_len = 400, .kv_len = 700, .head_dim = 32, .value_dim = 32};

enum class Pooled { sample, every_row };
enum class Outcome { pass, fail, blind, vacuous };

/// A constant in a row's scores changes no weight. It widens the budget, as fp32 then keeps fewer of their digits.
std::unique_ptr<Oracle> with_bias(const Tensor& bias) {
  return make_oracle(normal_problem(DType::bf16, long_head, 1, {}, {.bias = bias}));
}

BudgetSpec spec_of(const Oracle& oracle, Pooled pooled) {
  BudgetSpec spec = budget_spec(oracle.problem(), {});
  spec.pools_every_row = pooled == Pooled::every_row;
  return spec;
}

Outcome outcome(Oracle& oracle, const Tensor& exact_out, Pooled pooled) {
  const Tensor out = exact_out.to(DType::bf16);
  const Evidence evidence = output_evidence(oracle, spec_of(oracle, pooled), out, JudgeOptions{}.alpha);
  Result result;
  judge_tensor(result, evidence);
  if (result.verdict != Verdict::pass) return result.verdict == Verdict::fail ? Outcome::fail : Outcome::vacuous;
  const auto reason = blind_budget(evidence, result.stats.max_abs, [&] { return oracle.without_scores(); });
  return reason ? Outcome::blind : Outcome::pass;
}

TEST_CASE("a budget turns blind, and then vacuous, at the same logits whether rows are spared or not") {
  std::set<Outcome> outcomes;
  for (int step = 0; step < 12; ++step) {
    const double offset = 3e5 * std::pow(1.3, step);
    CAPTURE(offset);
    const auto oracle = with_bias(Tensor::full(DType::fp32, {1}, -offset));
    REQUIRE(oracle->expectation(spec_of(*oracle, Pooled::sample)).allowance !=
            oracle->expectation(spec_of(*oracle, Pooled::every_row)).allowance);
    const Outcome honest = outcome(*oracle, oracle->exact().out, Pooled::sample);
    CHECK(honest == outcome(*oracle, oracle->exact().out, Pooled::every_row));
    // An output that ignores the scores fails just where the honest one passes.
    CHECK(outcome(*oracle, oracle->without_scores(), Pooled::sample) ==
          (honest == Outcome::pass ? Outcome::fail : honest));
    outcomes.insert(honest);
  }
  CHECK(outcomes == std::set{Outcome::pass, Outcome::blind, Outcome::vacuous});
}

TEST_CASE("a spared row is screened by the budget that it needed") {
  const Tensor bias = Tensor::zeros(DType::fp32, {long_head.q_len, 1});
  const auto plain = with_bias(bias);
  const std::vector<RowExpectation>& rows = plain->expectation(spec_of(*plain, Pooled::sample)).rows;
  const Index row = std::ranges::find(rows, false, &RowExpectation::is_pooled) - rows.begin();
  const double quarter = rows.at(row).largest_value / 4;

  std::set<Outcome> of_honest;
  std::set<Outcome> of_wrong;
  for (int step = 0; step < 21; ++step) {
    const double offset = 1e6 * std::pow(1.25, step);
    bias.set({row, 0}, -offset);
    const auto oracle = with_bias(bias);
    const Tensor out = oracle->exact().out.clone();
    of_honest.insert(outcome(*oracle, out, Pooled::sample));
    out.set({0, 0, row, 0}, out.at({0, 0, row, 0}) + 1.02 * quarter);
    of_wrong.insert(outcome(*oracle, out, Pooled::sample));
  }
  CHECK(of_honest == std::set{Outcome::pass, Outcome::vacuous});
  CHECK(of_wrong == std::set{Outcome::fail, Outcome::vacuous});
}

}  // namespace
}  // namespace attnparity::testing
