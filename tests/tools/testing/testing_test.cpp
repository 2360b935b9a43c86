#include <attnparity/catch2.hpp>
#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <stdexcept>

#include "framework/judge/mismatch.hpp"
#include "tests/support/tensors.hpp"

namespace attnparity {
namespace {

using Catch::Matchers::ContainsSubstring;

api::Tensor view(const Tensor& tensor) { return {tensor.bytes(), api::DType::bf16, tensor.shape(), tensor.strides()}; }

/// Grouped heads, stored as (batch, length, heads, dim).
struct Inputs {
  Tensor q = testing::normal_tensor(DType::bf16, {1, 20, 4, 8}, 1).permuted({0, 2, 1, 3});
  Tensor k = testing::normal_tensor(DType::bf16, {1, 20, 2, 8}, 2).permuted({0, 2, 1, 3});
  Tensor v = testing::normal_tensor(DType::bf16, {1, 20, 2, 8}, 3).permuted({0, 2, 1, 3});
  api::Attention call{.q = view(q), .k = view(k), .v = view(v), .mask = "q_idx >= kv_idx"};

  Tensor output(const api::Attention& of) const {
    return Tensor::from_values(DType::bf16, q.shape(), api::reference(of));
  }
};

TEST_CASE_METHOD(Inputs, "the matcher takes the right output, and explains a wrong one") {
  const Tensor right = output(call);
  CHECK_THAT(view(right), api::IsAttentionOf(call));

  api::Attention other = call;
  other.scale = 0.3;
  const Tensor wrong = output(other);
  const api::IsAttentionOf matcher(call);
  CHECK_FALSE(matcher.match(view(wrong)));
  CHECK_THAT(matcher.describe(), ContainsSubstring("FAIL") && ContainsSubstring("Worst element"));
  const api::Judgement judgement = api::check(call, view(wrong));
  CHECK(judgement.budget_used > 1);
  CHECK_THAT(judgement.json, ContainsSubstring("attnparity.report/1"));
}

TEST_CASE_METHOD(Inputs, "an inconclusive verdict is no match") {
  call.mask = "kv_idx < 0";
  const Tensor out = output(call);
  CHECK(api::check(call, view(out)).verdict == api::Verdict::inconclusive);
  CHECK_FALSE(api::IsAttentionOf(call).match(view(out)));
}

TEST_CASE_METHOD(Inputs, "a callable and an expression intersect") {
  const std::int64_t window = 5;
  api::Attention both = call;
  both.mask_mod = [](auto, auto, auto q_idx, auto kv_idx) { return q_idx - kv_idx < window; };
  CHECK(api::reference(both) != api::reference(call));
  call.mask = "(q_idx >= kv_idx) & (q_idx - kv_idx < window[0])";
  call.mask_tensors = {{"window", {&window, api::DType::i64, {1}}}};
  CHECK(api::reference(both) == api::reference(call));
}

TEST_CASE_METHOD(Inputs, "a tolerance follows the profiles") {
  const api::Tolerance fused = api::tolerance(call);
  CHECK(api::tolerance(call, "fused").atol > fused.atol);
  call.profile = "exact";
  const api::Tolerance exact = api::tolerance(call);
  CHECK(exact.atol < fused.atol);
  const Tensor truth = Tensor::from_values(DType::fp64, q.shape(), api::reference(call));
  CHECK(measure_mismatch(output(call), truth, {exact.atol, exact.rtol}).mismatches == 0);
}

TEST_CASE_METHOD(Inputs, "a bad call throws a standard exception that names the cause") {
  CHECK_THROWS_AS(api::check(call, view(k)), std::invalid_argument);
  CHECK_THROWS_WITH(api::check(call, {}), ContainsSubstring("out has no data"));
  CHECK_THROWS_WITH(api::tolerance(call, "fussed"), ContainsSubstring("fussed"));
  call.v.strides_elems.pop_back();
  CHECK_THROWS_WITH(api::reference(call), ContainsSubstring("v needs a stride for each axis"));
}

}  // namespace
}  // namespace attnparity
