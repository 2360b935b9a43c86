#include <catch2/catch_approx.hpp>
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "framework/base/core/error.hpp"
#include "framework/call/mask/presets.hpp"
#include "framework/judge/judge.hpp"
#include "reference/reference.hpp"
#include "tests/support/tensors.hpp"

namespace attnparity::testing {
namespace {

using Catch::Approx;
using Catch::Matchers::ContainsSubstring;

const Shape small_shape{
    .batch = 2, .q_heads = 2, .kv_heads = 1, .q_len = 40, .kv_len = 30, .head_dim = 16, .value_dim = 8};

/// The first 10 rows of each head see no key.
Problem causal_problem(DType dtype = DType::bf16) {
  return normal_problem(dtype, small_shape, 1, causal_mask(small_shape.mask_shape(), Alignment::bottom_right));
}

Tensor right_output(const Problem& problem) { return plain_attention(problem).out.to(problem.dtype()); }

Result judged(const Problem& problem, const Tensor& out) { return judge_outputs(*make_oracle(problem), {}, {out})[0]; }

TEST_CASE("a correctly rounded output passes, with the statistics of one") {
  const Problem problem = causal_problem();
  const Result result = judged(problem, right_output(problem));
  const Stats& stats = result.stats;
  CHECK(result.verdict == Verdict::pass);
  CHECK(stats.empty_rows == 2 * 2 * 10);
  CHECK(stats.elements == 2 * 2 * 30 * 8);
  CHECK(stats.correctly_rounded_fraction == 1);
  CHECK(stats.max_ulp <= 0.5);
  CHECK(stats.max_row_ulp <= stats.max_ulp);
  CHECK(stats.ulp.p50 == Approx(0.25).margin(0.03));
  CHECK(stats.ulp.histogram[0] == stats.elements);
  CHECK(judged(problem, right_output(problem).to(DType::fp32)).verdict == Verdict::pass);
}

TEST_CASE("one wrong element fails, and is the one reported") {
  const Problem problem = causal_problem();
  const Tensor out = right_output(problem);
  const double expected = plain_attention(problem).out.at({1, 0, 33, 5});
  out.set({1, 0, 33, 5}, expected + 0.05);
  const Result result = judged(problem, out);
  CHECK(result.verdict == Verdict::fail);
  CHECK(result.stats.worst.index == std::vector<Index>{1, 0, 33, 5});
  CHECK(result.stats.worst.expected == Approx(expected));
  CHECK(result.stats.worst.allowed < 0.02);
  CHECK(result.stats.max_abs == Approx(0.05).margin(0.005));
  CHECK(result.stats.ulp.histogram[0] == result.stats.elements - 1);
}

TEST_CASE("NaN and infinity fail in any row, though a row without keys may hold any number") {
  const Problem problem = causal_problem();
  const Tensor out = right_output(problem);
  out.set({0, 0, 3, 0}, 7);
  const Result convention = judged(problem, out);
  CHECK(convention.verdict == Verdict::pass);
  CHECK(convention.stats.empty_rows_max_abs == 7);

  const Index row = GENERATE(3, 25);
  out.set({0, 1, row, 2}, GENERATE(std::nan(""), infinity));
  const Result result = judged(problem, out);
  CHECK(result.verdict == Verdict::fail);
  CHECK(result.stats.non_finite == 1);
  CHECK(result.stats.budget_used == infinity);
  CHECK(result.stats.worst.index == std::vector<Index>{0, 1, row, 2});
}

TEST_CASE("inputs that hold NaN never pass, whatever the output") {
  const Problem problem = causal_problem();
  const Tensor before = right_output(problem);
  const int which = GENERATE(0, 1, 2);
  (which == 0 ? problem.q() : which == 1 ? problem.k() : problem.v()).set({0, 0, 20, 1}, std::nan(""));
  CHECK(judged(problem, before).verdict == Verdict::inconclusive);
  CHECK(judged(problem, right_output(problem)).verdict == Verdict::inconclusive);
}

TEST_CASE("NaN under the mask is not seen, and a kernel that reads it is told why it fails") {
  const Problem problem =
      normal_problem(DType::bf16, small_shape, 1, padding_mask(small_shape.mask_shape(), {20, 30}, Side::right));
  const Tensor out = right_output(problem);
  problem.k().set({0, 0, 25, 1}, std::nan(""));
  problem.v().set({0, 0, 25, 1}, std::nan(""));
  CHECK(judged(problem, out).verdict == Verdict::pass);
  out.set({0, 0, 0, 1}, std::nan(""));
  CHECK_THAT(judged(problem, out).reason, ContainsSubstring("keys that the mask hides"));
}

TEST_CASE("a budget that would admit anything is inconclusive, as is a mask that hides everything") {
  const Problem normal = normal_problem(DType::bf16, small_shape, 1);
  const Problem tied(normal.q(), Tensor::full(DType::bf16, normal.k().shape(), 1e7), normal.v());
  const Result result = judged(tied, right_output(tied));
  CHECK(result.verdict == Verdict::inconclusive);
  CHECK_THAT(result.reason, ContainsSubstring("quarter"));

  const Problem hidden =
      normal_problem(DType::bf16, small_shape, 1, padding_mask(small_shape.mask_shape(), {0, 0}, Side::right));
  CHECK(judged(hidden, right_output(hidden)).verdict == Verdict::inconclusive);
}

TEST_CASE("what cannot be judged says so") {
  const Problem problem = causal_problem();
  CHECK_THROWS_WITH(judged(problem, problem.q()), ContainsSubstring("with shape [2, 2, 40, 8]"));
  CHECK_THROWS_AS(judged(problem, Tensor::zeros(DType::i32, small_shape.out_dims())), InputError);
  CHECK_THROWS_AS(judge_outputs(*make_oracle(problem), {}, {right_output(problem)}, {.alpha = 0}), InputError);
  const Problem wide = causal_problem(DType::fp64);
  CHECK(judged(wide, right_output(wide)).verdict == Verdict::unsupported);
}

}  // namespace
}  // namespace attnparity::testing
