#include "framework/call/problem/problem.hpp"

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <cmath>

#include "framework/base/numeric/rounding.hpp"
#include "framework/call/mask/dense.hpp"
#include "framework/call/mask/presets.hpp"
#include "tests/support/tensors.hpp"

namespace attnparity {
namespace {

using Catch::Matchers::ContainsSubstring;
using testing::normal_problem;

const Shape grouped{.batch = 2, .q_heads = 6, .kv_heads = 2, .q_len = 2, .kv_len = 3, .head_dim = 16, .value_dim = 4};

Tensor zeros(const Dims& shape, DType dtype = DType::bf16) { return Tensor::zeros(dtype, shape); }
Problem with_terms(const ScoreTerms& terms) { return normal_problem(DType::bf16, grouped, 1, {}, terms); }

TEST_CASE("a problem knows its shape, and fills in its defaults") {
  const Problem problem = with_terms({});
  CHECK(problem.describe() == "bf16 2x6/2x2/3x16/4");
  CHECK(problem.shape().out_dims() == Dims{2, 6, 2, 4});
  CHECK((problem.shape().kv_head(2) == 0 && problem.shape().kv_head(3) == 1));
  CHECK(problem.scale() == 0.25);
  CHECK(dense_mask(problem.mask()).values() == std::vector<double>(6, 1));
  CHECK(with_terms({.scale = 0}).scale() == 0);
}

TEST_CASE("score terms are broadcast to their full shapes") {
  const ScoreTerms terms = with_terms({.alibi_slopes = zeros({6}), .bias = zeros({2, 3}), .sinks = zeros({})}).terms();
  CHECK(terms.alibi_slopes->shape() == Dims{2, 6});
  CHECK(terms.bias->shape() == Dims{2, 6, 2, 3});
  CHECK(terms.sinks->shape() == Dims{6});
}

TEST_CASE("what the bias hides joins the mask") {
  const Tensor bias = Tensor::from_values(DType::fp32, {3}, std::vector<double>{-infinity, 1, 2});
  CHECK(dense_mask(with_terms({.bias = bias}).mask()).values() == std::vector<double>{0, 1, 1, 0, 1, 1});
  const Mask causal = causal_mask(grouped.mask_shape(), Alignment::bottom_right);
  const Problem both = normal_problem(DType::bf16, grouped, 1, causal, {.bias = bias});
  CHECK(dense_mask(both.mask()).values() == std::vector<double>{0, 1, 0, 0, 1, 1});
}

TEST_CASE("inputs that do not fit are refused by name") {
  const Tensor q = zeros({1, 4, 5, 8});
  const Tensor k = zeros({1, 2, 7, 8});
  CHECK_THROWS_WITH(Problem(zeros({4, 5, 8}), k, k), ContainsSubstring("q must have 4 axes"));
  CHECK_THROWS_WITH(Problem(q, zeros({1, 2, 0, 8}), k), ContainsSubstring("k must have 4 axes"));
  CHECK_THROWS_WITH(Problem(q.to(DType::i32), k, k), ContainsSubstring("q must be bf16, fp16, fp32 or fp64, got i32"));
  CHECK_THROWS_WITH(Problem(q, k, k.to(DType::fp16)), "v must have q's dtype (bf16), got fp16");
  CHECK_THROWS_WITH(Problem(q, zeros({2, 2, 7, 8}), k), ContainsSubstring("k must have q's batch size (1), got 2"));
  CHECK_THROWS_WITH(Problem(q, zeros({1, 2, 7, 9}), k), ContainsSubstring("k must have q's head dim (8), got 9"));
  CHECK_THROWS_WITH(Problem(q, k, zeros({1, 4, 7, 8})), ContainsSubstring("v must have k's head count (2), got 4"));
  CHECK_THROWS_WITH(Problem(q, k, zeros({1, 2, 6, 8})), ContainsSubstring("v must have k's length (7), got 6"));
  CHECK_THROWS_WITH(Problem(zeros({1, 3, 5, 8}), k, k), ContainsSubstring("must divide q's (3), got 2"));
  CHECK_THROWS_WITH(Problem(q, k, k, Mask::full({1, 2, 5, 7})), ContainsSubstring("[1, 4, 5, 7], got [1, 2, 5, 7]"));
}

TEST_CASE("score terms that do not fit are refused by name") {
  CHECK_THROWS_WITH(with_terms({.scale = std::nan("")}), ContainsSubstring("scale must be finite"));
  CHECK_FALSE(with_terms({.softcap = 0}).terms().softcap);
  CHECK_THROWS_WITH(with_terms({.softcap = -1}), ContainsSubstring("softcap must be positive"));
  CHECK_THROWS_WITH(with_terms({.alibi_slopes = zeros({2})}), ContainsSubstring("alibi_slopes must broadcast"));
  CHECK_THROWS_WITH(with_terms({.bias = zeros({3}, DType::boolean)}), ContainsSubstring("bias must have a floating"));
  CHECK_THROWS_WITH(with_terms({.sinks = zeros({2, 6})}), ContainsSubstring("sinks must broadcast"));
}

TEST_CASE("with_inputs keeps the mask and terms, and may change only the dtype") {
  const Problem problem =
      normal_problem(DType::bf16, grouped, 1, causal_mask(grouped.mask_shape(), Alignment::top_left), {.softcap = 30});
  const Problem wide =
      problem.with_inputs(problem.q().to(DType::fp64), problem.k().to(DType::fp64), problem.v().to(DType::fp64));
  CHECK(wide.dtype() == DType::fp64);
  CHECK(wide.terms().softcap == 30);
  CHECK(!wide.mask().visible(0, 0, 0, 1));
  CHECK_THROWS_WITH(problem.with_inputs(problem.q(), problem.k(), problem.k()),
                    ContainsSubstring("must keep the shapes"));
  CHECK_THROWS_WITH(problem.with_inputs(wide.q(), problem.k(), problem.v()), ContainsSubstring("q's dtype"));
}

}  // namespace
}  // namespace attnparity
