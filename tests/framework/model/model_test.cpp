#include <catch2/catch_approx.hpp>
#include <catch2/catch_test_macros.hpp>
#include <cmath>
#include <limits>

#include "framework/core/error.hpp"
#include "framework/mask/dense.hpp"
#include "framework/mask/presets.hpp"
#include "framework/model/comparison.hpp"
#include "framework/model/logits.hpp"
#include "framework/numeric/rounding.hpp"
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
  std::unique_ptr<Oracle> oracle = make_oracle(testing::normal_problem(DType::bf16, shape, 1, causal));
  Attempt right{.outputs = Outputs{oracle->exact().out.to(DType::bf16)}};
  Attempt wrong{.outputs = Outputs{Tensor::zeros(DType::bf16, shape.out_dims())}};
  ModelComparison comparison{
      {.name = "m", .layers = {"attn"}, .implementations = {{"mine", "cpu", {}}}, .make_oracle = make_oracle}};

  Report report() const { return comparison.report(Propagation({{oracle->exact().out}, doubles({1, 1}, {0})}, {})); }
};

TEST_CASE_METHOD(OneLayer, "decoding keeps the first failure of a layer") {
  CHECK(comparison.judge_call("mine", {0}, right, *oracle) == Verdict::pass);
  comparison.judge_call("mine", {0, 0}, right, *oracle);
  CHECK(report().results[1].remarks.empty());
  for (Index step = 1; step < 5; ++step) comparison.judge_call("mine", {0, step}, step % 2 ? wrong : right, *oracle);
  const Report made = report();
  REQUIRE(made.results.size() == 2);
  CHECK(made.results[1].verdict == Verdict::fail);
  CHECK(made.results[1].remarks.back() == "This is step 1 of greedy decoding.");
  CHECK(made.findings[0].answer == "No. The first bad layer of mine is layer 0 (attn), at step 1 of decoding.");
  CHECK_THROWS_AS(comparison.judge_call("other", {0}, right, *oracle), InputError);
}

TEST_CASE_METHOD(OneLayer, "a misread mask fails a call whose output passed") {
  comparison.judge_call("mine", {0}, right, *oracle);
  const Tensor seen = dense_mask(causal);
  comparison.judge_mask("mine", {0}, causal, seen);
  CHECK(overall_verdict(report()) == Verdict::pass);
  seen.set({0, 0, 2, 3}, 1);
  comparison.judge_mask("mine", {0}, causal, seen);
  CHECK(overall_verdict(report()) == Verdict::fail);
  CHECK(report().results[0].reason.starts_with(
      "It attends to 1 query-key pair that the model hides; the first is query 2"));
}

TEST_CASE_METHOD(OneLayer, "a wrong gradient fails its layer, beside an output that passed") {
  const auto backward =
      make_oracle(oracle->problem().with_dout(testing::normal_tensor(DType::bf16, shape.out_dims(), 2)));
  const Gradients& exact = backward->exact_gradients();
  Outputs outputs{oracle->exact().out.to(DType::bf16)};
  outputs.gradients = {exact.dq.value().to(DType::bf16), Tensor::zeros(DType::bf16, shape.out_dims()),
                       exact.dv.value().to(DType::bf16)};
  comparison.judge_call("mine", {0}, right, *oracle);
  comparison.judge_gradients("mine", 0, {.outputs = outputs}, *backward);
  const Report made = report();
  REQUIRE(made.results.size() == 4);
  for (const Result& result : made.results) CHECK((result.verdict == Verdict::pass) == (result.tensor != "dk"));
  CHECK(made.findings[0].answer == "No. The first bad layer of mine is layer 0 (attn).");
}

TEST_CASE_METHOD(OneLayer, "a gradient in doubt casts none on the outputs") {
  const Tensor dout = testing::normal_tensor(DType::bf16, shape.out_dims(), 2);
  dout.set({0, 0, 0, 0}, infinity);
  Outputs outputs{oracle->exact().out.to(DType::bf16)};
  outputs.gradients = {outputs.out, outputs.out, outputs.out};
  comparison.judge_call("mine", {0}, right, *oracle);
  comparison.judge_gradients("mine", 0, {.outputs = outputs}, *make_oracle(oracle->problem().with_dout(dout)));
  CHECK(overall_verdict(report()) == Verdict::inconclusive);
  CHECK(report().findings[0].answer ==
        "Yes for every output, but a gradient is in doubt. At layer 0, a bug in dk of mine could not be told from "
        "rounding.");
}

TEST_CASE("a pass with other calls than the fp64 model's is refused") {
  const Tensor one = doubles({1, 1}, {1});
  Propagation propagation({{one}, one}, {});
  CHECK_THROWS_AS(propagation.add_noisy({{one, one}, one}), InputError);
  CHECK_THROWS_AS(propagation.add_run("mine", {{one}, doubles({1, 2}, {1, 2})}, one), InputError);
}

}  // namespace
}  // namespace attnparity
