#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <cmath>
#include <string>

#include "backends/cuda/kernel_call.hpp"
#include "framework/base/core/error.hpp"
#include "framework/base/core/parallel.hpp"
#include "framework/base/numeric/rounding.hpp"
#include "framework/call/mask/presets.hpp"
#include "tests/backends/cuda/gradient_bounds.hpp"
#include "tests/backends/problems.hpp"
#include "tests/support/tensors.hpp"

namespace attnparity::testing {
namespace {

Outputs both_passes(const std::string& name, const Problem& problem, bool aligned = false) {
  const auto backend = make_kernel_backend(name, {.device = DeviceChoice::host, .aligned = aligned});
  Outputs outputs = backend->run(problem);
  outputs.gradients = backend->backward(problem, outputs);
  return outputs;
}

bool same_bits(const Outputs& first, const Outputs& second) {
  const Gradients& a = first.gradients;
  const Gradients& b = second.gradients;
  return bit_identical(*a.dq, *b.dq) && bit_identical(*a.dk, *b.dk) && bit_identical(*a.dv, *b.dv);
}

void check_kernels(const Problem& problem, double largest_score = 32) {
  INFO(problem.describe());
  const GradientBounds bounds(problem, largest_score);
  CHECK(bounds.violations(both_passes("math", problem), Roundings::results) == no_violations);
  if (problem.dtype() == DType::fp32) return;
  CHECK(bounds.violations(both_passes("flash", problem), Roundings::fused) == no_violations);
  CHECK(bounds.violations(both_passes("flex", problem), Roundings::fused) == no_violations);
}

TEST_CASE("the gradient bounds reject a wrong mask, a dout that is 2% off, and roundings that were not declared") {
  const Shape shape{1, 1, 1, 70, 70, 16, 16};
  const auto windowed = [&](Index before) {
    return with_dout(normal_problem(DType::bf16, shape, 1, window_mask(shape.mask_shape(), before, 0, {})));
  };
  const Problem problem = windowed(40);
  std::vector<double> larger = problem.dout()->values();
  for (double& value : larger) value *= 1.02;
  const Problem overshot = problem.with_dout(Tensor::from_values(DType::bf16, shape.out_dims(), larger));
  const GradientBounds bounds(problem);
  CHECK(std::ranges::min(bounds.violations(both_passes("flash", windowed(41)), Roundings::fused)) > 0);
  CHECK(std::ranges::min(bounds.violations(both_passes("flash", overshot), Roundings::fused)) > 0);
  CHECK(std::ranges::min(bounds.violations(both_passes("flash", problem), Roundings::results)) > 0);
}

TEST_CASE("backward kernels take any lengths, head counts and head dims") {
  for (const Shape& shape : std::vector<Shape>{{1, 1, 1, 1, 1, 1, 1},
                                               {1, 1, 1, 145, 145, 64, 64},
                                               {2, 6, 2, 17, 129, 33, 7},
                                               {1, 3, 1, 1, 517, 80, 80},
                                               {1, 1, 1, 200, 63, 8, 65},
                                               {1, 1, 1, 65, 70, 256, 256},
                                               {1, 1, 1, 20, 70, 255, 130}}) {
    check_kernels(with_dout(normal_problem(DType::bf16, shape, 2)));
    check_kernels(causal_problem(DType::fp16, shape));
  }
  check_kernels(causal_problem(DType::fp32, {2, 4, 2, 9, 70, 300, 5}));
}

TEST_CASE("backward kernels follow masks with empty, partial and full blocks that vary by batch and head") {
  const Shape shape{2, 2, 1, 260, 390, 2, 2};
  const auto scattered = [](Index b, Index h, Index q, Index kv) {
    const Index kind = (b + 2 * h + 2 * (q / mask_tile) + kv / mask_tile) % 3;
    return kind == 0 || (kind == 1 && (q * 7 + kv * 13) % 5 == 0);
  };
  check_kernels(with_dout(normal_problem(DType::bf16, shape, 3, Mask::from_callable(shape.mask_shape(), scattered))));
  check_kernels(
      with_dout(normal_problem(DType::bf16, shape, 4, padding_mask(shape.mask_shape(), {0, 131}, Side::left))));
}

TEST_CASE("backward kernels apply every score term, and take large logits") {
  const DType dtype = GENERATE(DType::bf16, DType::fp16, DType::fp32);
  const Shape shape{2, 2, 1, 80, 70, 16, 8};  // Causal leaves the first 10 rows empty.
  const Tensor slopes = normal_tensor(DType::fp32, {2, 2}, 5, 0.02, 0.05);
  const Tensor bias = normal_tensor(dtype, {2, 80, 70}, 6);
  const Tensor sinks = Tensor::from_values(DType::fp64, {2}, std::vector{4.0, -infinity});
  for (const ScoreTerms& terms :
       std::vector<ScoreTerms>{{.scale = 0},
                               {.softcap = 1.5},
                               {.sinks = sinks},
                               {.scale = -0.3, .softcap = 30, .alibi_slopes = slopes, .bias = bias, .sinks = sinks}}) {
    check_kernels(causal_problem(dtype, shape, terms));
  }
  for (const double scale : {10.0, 500.0}) check_kernels(causal_problem(dtype, shape, {.scale = scale}), 20 * scale);
}

TEST_CASE("rebuilt weights stay finite where the LSE is too coarse for them") {
  const Problem problem = causal_problem(DType::bf16, {1, 1, 1, 40, 40, 8, 8}, {.scale = 1e12});
  const std::vector<double> dv = both_passes("flash", problem).gradients.dv->values();
  CHECK(std::ranges::all_of(dv, [](double x) { return std::isfinite(x); }));
}

TEST_CASE("huge values and NaN biases under the mask change no gradient") {
  const std::string name = GENERATE("flash", "flex", "math", "eager");
  const Shape shape{1, 1, 1, 20, 30, 8, 8};
  const Tensor bias = normal_tensor(DType::fp32, {20, 30}, 7);
  const Problem problem = with_dout(normal_problem(
      DType::bf16, shape, 8, causal_mask(shape.mask_shape(), Alignment::top_left), {.softcap = 9, .bias = bias}));
  const Outputs clean = both_passes(name, problem);
  for (const Tensor& tensor : {problem.k(), problem.v()})
    tensor.sliced(2, 20, 30).assign(Tensor::full(DType::bf16, {1, 1, 10, 8}, 3e38));
  problem.terms().bias->set({0, 0, 3, 4}, std::nan(""));
  CHECK(same_bits(both_passes(name, problem), clean));
}

TEST_CASE("strides and the thread count change no bit of a gradient") {
  const std::string name = GENERATE("flash", "flex", "math", "eager");
  const Problem problem = causal_problem(DType::bf16, {2, 4, 2, 70, 70, 24, 16});
  const auto reversed_axes = [](const Tensor& x) { return x.permuted({3, 2, 1, 0}).clone().permuted({3, 2, 1, 0}); };
  const Problem strided =
      problem.with_inputs(reversed_axes(problem.q()), reversed_axes(problem.k()), reversed_axes(problem.v()))
          .with_dout(reversed_axes(*problem.dout()));
  set_thread_count(1);
  const Outputs alone = both_passes(name, problem);
  set_thread_count(3);
  const Outputs together = both_passes(name, strided);
  set_thread_count(0);
  CHECK(same_bits(alone, together));
}

TEST_CASE("the gradients of flash and flex differ, unless they are aligned") {
  const Problem problem = causal_problem(DType::fp16, {1, 2, 1, 145, 145, 48, 48});
  CHECK_FALSE(same_bits(both_passes("flash", problem), both_passes("flex", problem)));
  CHECK(same_bits(both_passes("flash", problem, /*aligned=*/true), both_passes("flex", problem, /*aligned=*/true)));
}

TEST_CASE("math's gradients are right in chunks of any size") {
  const Problem problem = causal_problem(DType::fp32, {2, 4, 2, 19, 30, 8, 5},
                                         {.alibi_slopes = normal_tensor(DType::fp32, {2, 4}, 9, 0.1)});
  const auto target = host_target(Architecture::sm90);
  KernelCall call(*target, problem);
  const kernels::MathBackwardArguments arguments = call.math_backward_arguments(DType::fp32, GENERATE(1, 7 * 30));
  CHECK(arguments.forward.chunk.rows < 19);
  target->run_math_backward(arguments);
  CHECK(GradientBounds(problem).violations({.out = {}, .gradients = call.gradients()}, Roundings::results) ==
        no_violations);
}

/// From the `values` of one row's q.k to their gradients, in the steps of autograd through eager attention.
std::vector<double> eager_steps(std::vector<double> values, const std::vector<double>& dp, DType dtype,
                                const ScoreTerms& terms) {
  const auto round = [&](double x) { return round_to(round_to(x, DType::fp32), dtype); };
  const double scale = static_cast<float>(*terms.scale);
  const double cap = *terms.softcap;
  double sum = 0;
  double weighted = 0;
  for (std::size_t j = 0; j < values.size(); ++j) {
    values[j] = round(std::tanh(round(round(values[j] * scale) / cap)));
    sum += std::exp(round(values[j] * cap));
    weighted += std::exp(round(values[j] * cap)) * dp[j];
  }
  for (std::size_t j = 0; j < values.size(); ++j) {
    const double ds = round(std::exp(round(values[j] * cap)) / sum * (dp[j] - weighted / sum));
    values[j] = round(round(round(round(ds * cap) * (1 - values[j] * values[j])) / cap) * scale);
  }
  return values;
}

TEST_CASE("eager's backward pass rounds after each step") {
  // With the identity for k and v, the products are q, dP is dout, and dq is the products' gradient.
  const DType dtype = GENERATE(DType::bf16, DType::fp16);
  const Tensor identity = Tensor::zeros(dtype, {1, 1, 40, 40});
  for (Index i = 0; i < 40; ++i) identity.set({0, 0, i, i}, 1);
  const ScoreTerms terms{.scale = 0.3, .softcap = 5};
  const Problem problem = with_dout({normal_tensor(dtype, {1, 1, 30, 40}, 10, 8), identity, identity, {}, terms});
  const auto matches = [&](const std::string& name) {
    const Tensor dq = *both_passes(name, problem).gradients.dq;
    Index count = 0;
    for (Index i = 0; i < 30; ++i) {
      const auto row = [&](const Tensor& tensor) { return tensor.sliced(2, i, i + 1).values(); };
      const std::vector<double> expected = eager_steps(row(problem.q()), row(*problem.dout()), dtype, terms);
      for (Index j = 0; j < 40; ++j) count += dq.at({0, 0, i, j}) == expected[j] ? 1 : 0;
    }
    return count;
  };
  CHECK(matches("eager") > 1200 - 12);  // The softmax in fp32 may tip a rounding now and then.
  CHECK(matches("math") < 600);
}

TEST_CASE("a backward pass refuses what is not a problem with its result") {
  const auto flash = make_kernel_backend("flash", {.device = DeviceChoice::host});
  const Problem problem = normal_problem(DType::bf16, {}, 1);
  const Outputs outputs = flash->run(problem);
  CHECK_THROWS_AS(flash->backward(problem, outputs), InputError);
  CHECK_THROWS_AS(flash->backward(with_dout(problem), {outputs.out}), InputError);
  CHECK_THROWS_AS(flash->backward(with_dout(normal_problem(DType::bf16, {.q_len = 2}, 1)), outputs), InputError);
  CHECK_THROWS_AS(flash->backward(with_dout(normal_problem(DType::fp32, {}, 1)), outputs), Unsupported);
}

}  // namespace
}  // namespace attnparity::testing
