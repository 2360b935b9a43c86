// A C++17 test that uses every name in testing.hpp and catch2.hpp of release 0.1.0, and the order of their fields.

#include <attnparity/catch2.hpp>
#include <catch2/catch_test_macros.hpp>
#include <cmath>
#include <stdexcept>

namespace {

namespace ap = attnparity::api;
using Index = std::int64_t;

const float zeros[] = {0, 0};
const float values[] = {1, 3};
const float causal[] = {1, 2};
const float unmasked[] = {2, 2};
const float causal_lse[] = {0, std::log(2.0F)};

ap::Tensor column(const float* data) { return {data, ap::DType::fp32, {1, 1, 2, 1}, {2, 2, 1, 1}}; }

ap::Attention causal_call() { return {column(zeros), column(zeros), column(values), "q_idx >= kv_idx"}; }

TEST_CASE("check, reference and tolerance") {
  const ap::Tensor lse{causal_lse, ap::DType::fp32, {1, 1, 2}};
  const ap::Judgement right = ap::check(causal_call(), column(causal), lse);
  CHECK((right.verdict == ap::Verdict::pass && right.budget_used <= 1 && !right.text.empty()));
  CHECK(right.json.find("attnparity.report/1") != std::string::npos);
  const ap::Judgement wrong = ap::check(causal_call(), column(unmasked));
  CHECK((wrong.verdict == ap::Verdict::fail && wrong.budget_used > 1 && wrong.text != wrong.json));
  CHECK(ap::Judgement{}.verdict == ap::Verdict::inconclusive);

  CHECK(ap::reference(causal_call()) == std::vector<double>{1, 2});
  const ap::Tolerance alone = ap::tolerance(causal_call());
  const ap::Tolerance paired = ap::tolerance(causal_call(), "eager");
  CHECK((alone.atol + alone.rtol > 0 && paired.atol + paired.rtol > 0));
  CHECK_THROWS_AS(ap::reference({}), std::invalid_argument);
}

TEST_CASE("the matcher") {
  CHECK_THAT(column(causal), ap::IsAttentionOf(causal_call()));
  CHECK_THAT(column(causal), ap::IsAttentionOf(causal_call(), ap::Tensor{causal_lse, ap::DType::fp32, {1, 1, 2}}));
  CHECK_THAT(column(unmasked), !ap::IsAttentionOf(causal_call()));
  CHECK_FALSE(ap::IsAttentionOf(causal_call()).describe().empty());
  CHECK_FALSE(Catch::StringMaker<ap::Tensor>::convert(column(causal)).empty());
}

TEST_CASE("every field of a call") {
  const std::int32_t positions[] = {0, 1};
  const double ln2 = std::log(2.0);
  const ap::Tensor term{&ln2, ap::DType::fp64, {1}};
  const ap::MaskMod all = [](Index, Index, Index, Index) { return true; };
  const ap::Attention in_order{column(zeros),
                               column(zeros),
                               column(values),
                               "at[q_idx] >= at[kv_idx]",
                               {{"at", {positions, ap::DType::i32, {2}}}},
                               all,
                               0.5,
                               30.0,
                               term,
                               term,
                               term,
                               "exact"};
  ap::Attention call;
  call.q = in_order.q;
  call.k = in_order.k;
  call.v = in_order.v;
  call.mask = in_order.mask;
  call.mask_tensors = in_order.mask_tensors;
  call.mask_mod = in_order.mask_mod;
  call.scale = in_order.scale;
  call.softcap = in_order.softcap;
  call.alibi_slopes = in_order.alibi_slopes;
  call.bias = in_order.bias;
  call.sinks = in_order.sinks;
  call.profile = in_order.profile;
  // The last query weighs its keys by 1 and 2, and the sink by 2.
  CHECK(std::abs(ap::reference(call).at(1) - (1 * 1 + 2 * 3) / 5.0) < 1e-12);
  CHECK(
      (call.v.data == values && call.v.dtype == ap::DType::fp32 && call.v.shape.size() == call.v.strides_elems.size()));
}

TEST_CASE("every dtype") {
  const std::uint16_t bf16[] = {0x3F80, 0x4040};
  const std::uint16_t fp16[] = {0x3C00, 0x4200};
  const bool seen[] = {true, false};
  const Index last_key[] = {0, 1};
  for (const ap::Tensor& v : {ap::Tensor{bf16, ap::DType::bf16, {1, 1, 2, 1}}, {fp16, ap::DType::fp16, {1, 1, 2, 1}}}) {
    const ap::Attention call{v,
                             v,
                             v,
                             "seen[kv_idx] & (kv_idx <= last[q_idx])",
                             {{"seen", {seen, ap::DType::boolean, {2}}}, {"last", {last_key, ap::DType::i64, {2}}}}};
    CHECK(ap::reference(call) == std::vector<double>{1, 1});
  }
}

}  // namespace
