#include <algorithm>
#include <attnparity/catch2.hpp>
#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <cmath>
#include <stdexcept>

#include "framework/call/mask/presets.hpp"
#include "framework/judge/mismatch.hpp"
#include "reference/reference.hpp"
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

TEST_CASE_METHOD(Inputs, "a score_mod and a window mean what a scale and a mask do") {
  api::Attention plain = call;
  plain.scale = 2 / std::sqrt(8.0);
  plain.mask = "(q_idx >= kv_idx) & (q_idx - kv_idx <= 4)";
  const Tensor out = output(plain);
  CHECK_THAT(view(out), !api::IsAttentionOf(call));
  call.score_mod = "2 * score";
  CHECK_THAT(view(out), !api::IsAttentionOf(call));
  call.window.left = 4;
  CHECK_THAT(view(out), api::IsAttentionOf(call));
}

TEST_CASE_METHOD(Inputs, "the gradient of sinks is judged") {
  const Tensor sinks = testing::normal_tensor(DType::bf16, {4}, 4);
  const Tensor zeros = Tensor::from_values(DType::bf16, {4}, std::vector<double>(4));
  call.sinks = view(sinks);
  const Tensor out = output(call);
  const api::Extras extras{.dout = view(out), .gradients = {{"sinks", view(zeros)}}};
  CHECK(api::check(call, view(out)).budget_used <= 1);
  CHECK(api::check(call, view(out), {}, extras).budget_used > 1);
}

TEST_CASE_METHOD(Inputs, "a failure gets its cause") {
  api::Attention other = call;
  other.scale = 0.3;
  CHECK_THAT(api::check(call, view(output(other))).json, ContainsSubstring(R"("id": "wrong-scale")"));
}

TEST_CASE_METHOD(Inputs, "gradients are judged") {
  const Tensor dout = testing::normal_tensor(DType::bf16, q.shape(), 4);
  const Problem problem(q, k, v, causal_mask({1, 4, 20, 20}, Alignment::top_left));
  const Gradients exact = make_oracle(problem.with_dout(dout))->exact_gradients();
  const Tensor out = output(call);
  const Tensor dk = exact.dk->to(DType::bf16);
  const Tensor dv = exact.dv->to(DType::bf16);
  CHECK_THAT(view(out), api::IsAttentionOf(call, {}, {.dout = view(dout), .dk = view(dk), .dv = view(dv)}));
  CHECK(api::check(call, view(out), {}, {.dout = view(dout), .dk = view(dv)}).verdict == api::Verdict::fail);
  CHECK_THROWS_WITH(api::check(call, view(out), {}, {.dout = view(dout)}), ContainsSubstring("needs dq, dk or dv"));
  CHECK_THROWS_WITH(api::check(call, view(out), {}, {.dk = view(dk)}), ContainsSubstring("without dout"));
}

TEST_CASE_METHOD(Inputs, "an output that is narrower than the inputs passes only if that is meant") {
  const Tensor x = testing::normal_tensor(DType::fp32, {1, 4, 20, 8}, 1);
  const api::Tensor wide{x.bytes(), api::DType::fp32, x.shape()};
  const api::Attention in_fp32{wide, wide, wide};
  const Tensor out = output(in_fp32);
  const api::Judgement judgement = api::check(in_fp32, view(out));
  CHECK(judgement.verdict == api::Verdict::inconclusive);
  CHECK_THAT(judgement.json, ContainsSubstring("Extras::out_dtype = DType::bf16"));
  CHECK(api::check(in_fp32, view(out), {}, {.out_dtype = api::DType::bf16}).verdict == api::Verdict::pass);
}

TEST_CASE_METHOD(Inputs, "a budget that would admit an output that ignores the scores is no pass") {
  for (Index i = 0; i < 20; ++i) {
    for (Index h = 0; h < 4; ++h) q.set({0, h, i, 7}, 240);
    for (Index h = 0; h < 2; ++h) k.set({0, h, i, 7}, -250);
  }
  call.profile = "eager";
  api::Attention flat = call;
  flat.scale = 0;
  CHECK(api::check(call, view(output(flat))).verdict == api::Verdict::inconclusive);
  CHECK(api::check(call, view(output(call))).verdict == api::Verdict::pass);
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

api::Tensor table(const std::vector<std::int32_t>& entries) {
  return {entries.data(), api::DType::i32, {std::ssize(entries)}};
}

TEST_CASE("a packed call's results and gradients are those of its sequences, packed") {
  const auto tokens = [](std::uint64_t seed) { return testing::normal_tensor(DType::bf16, {30, 2, 8}, seed); };
  const Tensor q = tokens(1);
  const Tensor k = tokens(2);
  const Tensor v = tokens(3);
  const Tensor dout = tokens(4);
  const Tensor out = tokens(5);
  const Tensor dk = tokens(6);
  const Tensor lse = Tensor::zeros(DType::fp32, {2, 30});
  const std::vector<std::int32_t> starts{0, 11, 30};
  for (int b = 0; b < 2; ++b) {
    const auto own = [&](const Tensor& x) {
      return x.sliced(0, starts[b], starts[b + 1]).permuted({1, 0, 2}).unsqueezed(0);
    };
    const Problem alone = Problem(own(q), own(k), own(v)).with_dout(own(dout));
    own(out).assign(plain_attention(alone).out);
    own(dk).assign(*plain_gradients(alone).dk);
    lse.sliced(1, starts[b], starts[b + 1]).unsqueezed(0).assign(*plain_attention(alone).lse);
  }
  api::Attention call{
      .q = view(q), .k = view(k), .v = view(v), .cu_seqlens_q = table(starts), .cu_seqlens_k = table(starts)};
  const api::Tensor lse_view{lse.bytes(), api::DType::fp32, lse.shape()};
  CHECK_THAT(view(out), api::IsAttentionOf(call, lse_view, {.dout = view(dout), .dk = view(dk)}));
  CHECK(api::check(call, view(out), {}, {.dout = view(dout), .dk = view(k)}).verdict == api::Verdict::fail);
  CHECK(bit_identical(Tensor::from_values(DType::bf16, out.shape(), api::reference(call)), out));
  CHECK_THROWS_WITH(api::check(call, view(out.unsqueezed(0))), ContainsSubstring("(tokens, heads, dim)"));
  const std::vector<std::int32_t> other{0, 12, 30};
  call.cu_seqlens_k = table(other);
  CHECK(api::check(call, view(out)).verdict == api::Verdict::fail);
}

TEST_CASE_METHOD(Inputs, "a paged call reads its pages in the table's order, as far as its length") {
  call.mask = "kv_idx < 13";
  const Tensor out = output(call);
  const auto pool = [](const Tensor& x) {
    Tensor pages = x.permuted({0, 2, 1, 3}).reshaped({2, 10, 2, 8});
    Tensor swapped = pages.clone();
    for (Index page = 0; page < 2; ++page)
      swapped.sliced(0, page, page + 1).assign(pages.sliced(0, 1 - page, 2 - page));
    return swapped;
  };
  const Tensor keys = pool(k);
  const Tensor values = pool(v);
  std::vector<std::int32_t> pages{1, 0};
  const std::vector<std::int32_t> lengths{13};
  const api::Attention paged{.q = view(q),
                             .k = view(keys),
                             .v = view(values),
                             .block_table = api::Tensor{pages.data(), api::DType::i32, {1, 2}},
                             .kv_lengths = table(lengths)};
  CHECK_THAT(view(out), api::IsAttentionOf(paged));
  std::swap(pages[0], pages[1]);
  CHECK(api::check(paged, view(out)).verdict == api::Verdict::fail);
  pages[1] = 2;
  CHECK_THROWS_WITH(api::tolerance(paged), ContainsSubstring("block_table[0, 1]"));
}

TEST_CASE_METHOD(Inputs, "a quantised value is its code times its descale") {
  const float half = 0.5;
  for (const auto& [dtype, named] :
       {std::pair{DType::e4m3, api::DType::e4m3}, {DType::e5m2, api::DType::e5m2}, {DType::i8, api::DType::i8}}) {
    std::vector<double> whole = testing::normal_tensor(DType::fp32, v.shape(), 5, 3).values();
    for (double& x : whole) x = std::clamp(std::round(x), -8.0, 8.0);
    const Tensor codes = Tensor::from_values(dtype, v.shape(), whole);
    api::Attention quantised = call;
    quantised.v = {codes.bytes(), named, codes.shape()};
    quantised.v_descale = api::Tensor{&half};
    for (double& x : whole) x *= half;
    v.assign(Tensor::from_values(DType::bf16, v.shape(), whole));
    CHECK_THAT(view(output(call)), api::IsAttentionOf(quantised));
    quantised.k_descale = quantised.q_descale = quantised.v_descale;
    CHECK(api::check(quantised, view(output(call))).verdict == api::Verdict::fail);
  }
}

TEST_CASE_METHOD(Inputs, "an fp8 q brings the profile fp8, and out shows the dtype") {
  const Tensor codes = q.to(DType::e4m3).contiguous();
  const api::Tensor x{codes.bytes(), api::DType::e4m3, codes.shape()};
  api::Attention fp8{x, x, x};
  const Tensor out = Tensor::from_values(DType::fp16, q.shape(), api::reference(fp8));
  const std::string json = api::check(fp8, {out.bytes(), api::DType::fp16, out.shape()}).json;
  CHECK_THAT(json, ContainsSubstring(R"("profile": "fp8")") && ContainsSubstring("fp16 1x4x20x8"));
  const double coarse = api::tolerance(fp8).atol;
  fp8.profile = "fused";
  const double in_bf16 = api::tolerance(fp8).atol;
  CHECK(in_bf16 < coarse);
  fp8.dtype = api::DType::fp16;
  CHECK(api::tolerance(fp8).atol < in_bf16);
  call.dtype = api::DType::fp16;
  CHECK_THROWS_WITH(api::reference(call), ContainsSubstring("not quantised (bf16), got fp16"));
}

TEST_CASE_METHOD(Inputs, "dropout is judged by its mask") {
  const bool kept = true;
  std::vector<double> doubled = api::reference(call);
  for (double& x : doubled) x *= 2;
  const Tensor undropped = output(call);
  call.dropout_p = 0.5;
  CHECK_THROWS_WITH(api::reference(call), ContainsSubstring("needs dropout_mask"));
  call.dropout_mask = api::Tensor{&kept, api::DType::boolean};
  CHECK_THAT(view(Tensor::from_values(DType::bf16, q.shape(), doubled)), api::IsAttentionOf(call));
  CHECK(api::check(call, view(undropped)).verdict == api::Verdict::fail);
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
