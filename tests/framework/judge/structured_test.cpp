// Honest kernels on inputs whose structure makes rounding errors add up.

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>

#include "framework/judge/judge.hpp"
#include "reference/reference.hpp"
#include "tests/support/emulated_kernel.hpp"
#include "tests/support/tensors.hpp"

namespace attnparity::testing {
namespace {

TEST_CASE("scores that rise steadily give every tile the same weights to round") {
  const DType dtype = GENERATE(DType::bf16, DType::fp16);
  const double slope = GENERATE(0x1p-10, 0x1p-12, 0x1p-16);
  const Emulation kernel =
      GENERATE(Emulation{.tile_keys = 32}, Emulation{.tile_keys = 128, .sum_rounded_weights = true});
  constexpr Index keys = 8192;
  const Tensor periodic =
      normal_tensor(dtype, {1, 1, 16, 32}, 1).broadcast_to({1, keys / 16, 16, 32}).reshaped({1, 1, keys, 32});
  for (const Tensor& v : {periodic, normal_tensor(dtype, {1, 1, keys, 32}, 2, 1, 3)}) {
    const Problem problem(Tensor::zeros(dtype, {1, 1, 4, 8}), Tensor::zeros(dtype, {1, 1, keys, 8}), v, {},
                          {.alibi_slopes = Tensor::full(DType::fp32, {1}, slope)});
    for (const Result& result : judge_outputs(*make_oracle(problem), {}, make_emulated_kernel(kernel)->run(problem))) {
      CAPTURE(dtype_name(dtype), slope, kernel.tile_keys, result.reason);
      CHECK(result.verdict == Verdict::pass);
    }
  }
}

TEST_CASE("a profile allows its roundings of the scores, and does not demand them") {
  const Shape shape{.q_len = 100, .kv_len = 100, .head_dim = 80, .value_dim = 80};
  const Problem problem = normal_problem(DType::bf16, shape, 3, {}, {.scale = 0.7});
  const auto verdict_under = [&](const char* profile, const Problem& computed) {
    return judge_outputs(*make_oracle(problem), named_profile(profile),
                         {plain_attention(computed).out.to(DType::bf16)})[0]
        .verdict;
  };
  std::vector<double> q = problem.q().values();
  for (double& x : q) x *= problem.scale();
  const Problem scaled_first(Tensor::from_values(DType::bf16, problem.q().shape(), q), problem.k(), problem.v(), {},
                             {.scale = 1});
  const Problem wrong(problem.q(), problem.k(), problem.v(), {}, {.scale = 0.707});
  CHECK(verdict_under("eager", problem) == Verdict::pass);
  CHECK(verdict_under("prescaled", problem) == Verdict::pass);
  CHECK(verdict_under("prescaled", scaled_first) == Verdict::pass);
  CHECK(verdict_under("fused", scaled_first) == Verdict::fail);
  CHECK(verdict_under("eager", wrong) == Verdict::fail);
  CHECK(verdict_under("prescaled", wrong) == Verdict::fail);
}

TEST_CASE("a large value without weight does not make a useless budget look small") {
  const Shape shape{.q_len = 4, .kv_len = 20, .head_dim = 8, .value_dim = 8};
  const Tensor bias = Tensor::full(DType::fp32, {20}, -1e7);
  bias.set({0}, -1e9);
  const Problem problem = normal_problem(DType::bf16, shape, 3, {}, {.bias = bias});
  problem.v().set({0, 0, 0, 0}, 1e4);
  const Outputs zeros{Tensor::zeros(DType::bf16, shape.out_dims()), plain_attention(problem).lse};
  for (const Result& result : judge_outputs(*make_oracle(problem), {}, zeros))
    CHECK(result.verdict == Verdict::inconclusive);
}

}  // namespace
}  // namespace attnparity::testing
