#include <catch2/catch_approx.hpp>
#include <catch2/catch_test_macros.hpp>
#include <cmath>
#include <limits>

#include "framework/base/core/error.hpp"
#include "framework/base/numeric/rounding.hpp"
#include "framework/call/mask/dense.hpp"
#include "framework/call/mask/presets.hpp"
#include "framework/runs/compare/conclusion.hpp"
#include "framework/runs/compare/propagation.hpp"
#include "framework/runs/stack/logits.hpp"
#include "reference/reference.hpp"
#include "tests/support/tensors.hpp"

namespace attnparity {
namespace {

using Catch::Approx;

constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

Tensor doubles(const Dims& shape, const std::vector<double>& values) {
  return Tensor::from_values(DType::fp64, shape, values);
}

TEST_CASE("logits are compared as the formulas say") {
  const double ln3 = std::log(3.0);
  const Tensor a = doubles({2, 3}, {ln3, 0, -infinity, 1, 2, 3});
  const Tensor b = doubles({2, 3}, {0, ln3, -infinity, 2, 3, 4});
  const LogitComparison logits = compare_logits(a, b);
  CHECK(logits.max_abs == Approx(ln3));
  CHECK(logits.mean_abs == Approx((2 * ln3 + 3) / 6));
  CHECK(logits.top1_agreement == 0.5);
  CHECK(logits.max_kl == Approx(ln3 / 2));
  CHECK(logits.mean_kl == Approx(ln3 / 4));
  CHECK(cross_entropy(a, doubles({2}, {1, -100})) == Approx(std::log(4.0)));
  CHECK(std::isnan(cross_entropy(a, doubles({2}, {-100, -100}))));
  CHECK_THROWS_AS(cross_entropy(a, doubles({2}, {0, 3})), InputError);
  CHECK_THROWS_AS(compare_logits(a, a.sliced(0, 0, 1)), InputError);
}

TEST_CASE("NaN logits agree with nothing") {
  const Tensor broken = doubles({1, 2}, {1, not_a_number});
  const LogitComparison logits = compare_logits(broken, broken);
  CHECK(logits.max_abs == infinity);
  CHECK(logits.mean_kl == infinity);
  CHECK(logits.top1_agreement == 0);
}

constexpr Index candidates = 100;

/// Tokens 0 and 1 have these logits, and all others are near 0, with errors of this deviation.
Tensor step_logits(double first, double second, double deviation, std::uint64_t seed, double shift = 0) {
  const Tensor logits = testing::normal_tensor(DType::fp32, {candidates}, seed, deviation, shift);
  logits.set({0}, first + shift);
  logits.set({1}, second + shift);
  return logits;
}

Divergence flip_between(double first, double second, const std::vector<Tensor>& passed = {}) {
  StepLogits logits{.exact = step_logits(first, second, 0, 0), .noisy = {}, .passed = passed};
  for (const std::uint64_t seed : {1, 2, 3, 4}) logits.noisy.push_back(step_logits(first, second, 0.01, seed, 5));
  return judge_flip({.a = "a", .b = "b", .token_a = 0, .token_b = 1}, logits);
}

TEST_CASE("a flip is a near tie only within the noise of its margin") {
  const Divergence close = flip_between(10, 10.03);
  CHECK(close.near_tie);
  CHECK(close.margin == Approx(-0.03).epsilon(1e-3));
  CHECK(close.noise == Approx(3.72 * std::sqrt(2.0) * 0.01).epsilon(0.2));
  CHECK_FALSE(flip_between(10, 10.2).near_tie);
  CHECK_FALSE(flip_between(-1, -1).near_tie);  // Tied, but far behind the best.
  CHECK_FALSE(flip_between(10, not_a_number).near_tie);
  CHECK(flip_between(10, 10.2, {step_logits(10, 10.2, 0.1, 5)}).near_tie);
  CHECK_FALSE(flip_between(10, 10.2, {step_logits(11, 9, 0.01, 5)}).near_tie);  // Its own error is no excuse.
}

struct OneLayer {
  Shape shape{.q_len = 8, .kv_len = 8, .head_dim = 16, .value_dim = 16};
  Mask causal = causal_mask(shape.mask_shape(), Alignment::top_left);
  Problem problem = testing::normal_problem(DType::bf16, shape, 1, causal);
  Outputs right{make_oracle(problem)->exact().out.to(DType::bf16)};
  Outputs wrong{Tensor::zeros(DType::bf16, shape.out_dims())};
  CallLog log{"m", {"mine"}, make_oracle};

  static CallSite site(std::optional<Index> step = {}, Index layer = 0) {
    return {"mine", "cpu", {}, layer, step, "attn"};
  }
  Report report() {
    conclude({}, Returned::outputs, log);
    return report_on_runs({}, log, {}, {});
  }
};

TEST_CASE_METHOD(OneLayer, "decoding keeps the first failure of a layer") {
  CHECK(log.judge(site(), problem, right) == Verdict::pass);
  log.judge(site(0), problem, right);
  CHECK(report().results[1].remarks.empty());
  for (Index step = 1; step < 5; ++step) log.judge(site(step), problem, step % 2 ? wrong : right);
  const Report made = report();
  REQUIRE(made.results.size() == 2);
  CHECK(made.results[1].verdict == Verdict::fail);
  CHECK(made.results[1].remarks.back().text == "This is step 1 of greedy decoding.");
  CHECK(made.findings[0].answer == "No. The first bad layer of mine is layer 0 (attn), at step 1 of decoding.");
}

TEST_CASE_METHOD(OneLayer, "late calls share a result for each verdict, and a failure among them is kept") {
  for (Index late = 0; late < 6; ++late)
    log.judge(site({}, CallLog::most_layers + late), problem, late == 3 ? wrong : right);
  const Report made = log.report();
  REQUIRE(made.results.size() == 2);
  CHECK(made.results[1].layer == CallLog::most_layers + 3);
  CHECK(overall_verdict(made) == Verdict::fail);
}

TEST_CASE_METHOD(OneLayer, "a misread mask fails a call whose output passed") {
  log.judge(site(), problem, right);
  log.judge_mask(site(), causal, causal);
  CHECK(overall_verdict(report()) == Verdict::pass);
  const Tensor seen = dense_mask(causal);
  seen.set({0, 0, 2, 3}, 1);
  log.judge_mask(site(), causal, mask_from_tensor(causal.shape(), seen));
  CHECK(overall_verdict(report()) == Verdict::fail);
  CHECK(report().results[0].reason.starts_with(
      "It attends to 1 query-key pair that the model hides; the first is query 2"));
}

TEST_CASE_METHOD(OneLayer, "a gradient in doubt casts none on the outputs") {
  const Tensor dout = testing::normal_tensor(DType::bf16, shape.out_dims(), 2);
  dout.set({0, 0, 0, 0}, infinity);
  log.judge(site(), problem, right);
  log.judge(site(), problem.with_dout(dout), {right.out, {}, {right.out, right.out, right.out}});
  CHECK(overall_verdict(report()) == Verdict::inconclusive);
  CHECK(
      report().findings[0].answer ==
      "Yes for every output, but a gradient is in doubt. At layer 0 (attn), a bug in dk of mine could not be told from "
      "rounding.");
}

TEST_CASE("stand-ins for -inf are no distance apart, and NaN is infinitely far") {
  const Tensor narrow = Tensor::from_values(DType::fp16, {2}, std::vector{3.0, -65504.0});
  CHECK(distance(narrow, doubles({2}, {1, -infinity})) == 2);
  CHECK(magnitude(narrow) == 3);
  CHECK(distance(doubles({2}, {3, -1e9}), doubles({2}, {3, -2e9})) == 1.5);  // Half of itself, at the size of 3.
  CHECK(distance(doubles({1}, {not_a_number}), doubles({1}, {not_a_number})) == infinity);
}

}  // namespace
}  // namespace attnparity
