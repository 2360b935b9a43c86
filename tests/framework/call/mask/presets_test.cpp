#include "framework/call/mask/presets.hpp"

#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <cmath>
#include <limits>

#include "framework/call/mask/expression.hpp"
#include "tests/framework/call/mask/helpers.hpp"

namespace attnparity::testing {
namespace {

using Catch::Matchers::ContainsSubstring;
using enum Alignment;

TEST_CASE("positional presets show the pairs that they say") {
  CHECK(picture(causal_mask({1, 1, 2, 4}, top_left)) == "#... ##..");
  CHECK(picture(causal_mask({1, 1, 2, 4}, bottom_right)) == "###. ####");
  CHECK(picture(causal_mask({1, 1, 3, 2}, bottom_right)) == ".. #. ##");
  CHECK(picture(window_mask({1, 1, 4, 4}, 1, 0, top_left)) == "#... ##.. .##. ..##");
  CHECK(picture(window_mask({1, 1, 2, 5}, 0, 1, bottom_right)) == "...## ....#");
  CHECK(picture(prefix_lm_mask({1, 1, 4, 4}, 2)) == "##.. ##.. ###. ####");
  CHECK(picture(padding_mask({2, 1, 1, 4}, {4, 1}, Side::right), 1) == "#...");
  CHECK(picture(padding_mask({2, 1, 1, 4}, {3, 1}, Side::left), 0) == ".###");
}

TEST_CASE("token presets show the pairs that they say") {
  const Tensor ids = tensor_of(DType::i32, {5}, {7, 7, 7, 7, -2});
  CHECK(picture(document_mask({1, 1, 5, 5}, ids)) == "####. ####. ####. ####. ....#");
  CHECK(picture(document_mask({1, 1, 2, 5}, ids)) == "####. ....#");
  const Tensor modality = tensor_of(DType::i64, {1, 5}, {0, 1, 1, 2, 1});
  CHECK(picture(mixed_modality_mask({1, 1, 5, 5}, ids, modality)) == "#.... ###.. ###.. ####. ....#");
}

TEST_CASE("document ids past 2^53 stay apart") {
  const Tensor ids = Tensor::zeros(DType::i64, {2});
  ids.data<Index>()[0] = Index{1} << 60;
  ids.data<Index>()[1] = (Index{1} << 60) + 1;
  CHECK(picture(document_mask({1, 1, 2, 2}, ids)) == "#. .#");
  CHECK(picture(expression_mask({1, 1, 2, 2}, "id[q_idx] == id[kv_idx]", {{"id", ids}})) == "#. .#");
}

TEST_CASE("top-k keeps the keys that fewer than k visible keys beat") {
  const MaskShape shape{2, 2, 20, 140};
  const Tensor values = random_labels(DType::fp32, {2, 2, 140}, Random(1), 0, 30);  // Many ties.
  const Mask base = window_mask(shape, 25, 0, GENERATE(top_left, bottom_right));
  const Index k = GENERATE(1, 7, 1000);
  const Mask plain = Mask::from_callable(shape, [&](Index b, Index h, Index q_idx, Index kv_idx) {
    if (!base.visible(b, h, q_idx, kv_idx)) return false;
    Index better = 0;
    for (Index other = 0; other < shape.kv_len; ++other) {
      if (!base.visible(b, h, q_idx, other)) continue;
      const double lead = values.at({b, h, other}) - values.at({b, h, kv_idx});
      if (lead > 0 || (lead == 0 && other < kv_idx)) ++better;
    }
    return better < k;
  });
  CHECK(same_pairs(top_k_mask(base, values, k), plain));
}

TEST_CASE("every preset's bounds and tiles agree with its rule") {
  const Index q_len = GENERATE(1, 128, 257, 400);
  const Index kv_len = GENERATE(1, 129, 400);
  const MaskShape shape{2, 2, q_len, kv_len};
  constexpr Index endless = std::numeric_limits<Index>::max();
  std::vector<Mask> masks{Mask::full(shape), prefix_lm_mask(shape, 130), prefix_lm_mask(shape, endless)};
  for (const Alignment alignment : {top_left, bottom_right}) {
    masks.push_back(causal_mask(shape, alignment));
    for (const Index before : {Index{0}, Index{1}, Index{254}, Index{255}, endless}) {
      masks.push_back(window_mask(shape, before, before / 2, alignment));
    }
  }
  for (const Side side : {Side::left, Side::right}) masks.push_back(padding_mask(shape, {0, kv_len * 2 / 3}, side));
  masks.push_back(intersect(masks.back(), causal_mask(shape, top_left)));
  masks.push_back(top_k_mask(masks.back(), random_labels(DType::bf16, {2, 1, kv_len}, Random(2), -9, 9, 130), 150));
  for (const Index run : {1, 50, 256}) {
    if (q_len > kv_len) break;
    const Tensor ids = random_labels(DType::i64, {2, kv_len}, Random(run), 0, 3, run);
    masks.push_back(document_mask(shape, ids));
    masks.push_back(mixed_modality_mask(shape, ids, random_labels(DType::u8, {kv_len}, Random(3), 0, 1, 300 / run)));
  }
  for (const Mask& mask : masks) {
    CAPTURE(q_len, kv_len, mask.rule().describe());
    CHECK(audit_mask(mask).agrees());
  }
}

TEST_CASE("presets refuse arguments that do not fit") {
  const MaskShape shape{2, 1, 4, 4};
  const Mask full = Mask::full(shape);
  const Tensor four = Tensor::zeros(DType::i64, {4});
  CHECK_THROWS_WITH(window_mask(shape, -1, 0, top_left), ContainsSubstring("before the diagonal must be 0 or more"));
  CHECK_THROWS_WITH(prefix_lm_mask(shape, -3), ContainsSubstring("got -3"));
  CHECK_THROWS_WITH(padding_mask(shape, {4}, Side::left), ContainsSubstring("each batch entry (2)"));
  CHECK_THROWS_WITH(padding_mask(shape, {4, 5}, Side::left), ContainsSubstring("Lk (4), got 5"));
  CHECK_THROWS_WITH(document_mask(shape, Tensor::zeros(DType::i64, {3, 4})), ContainsSubstring("got [3, 4]"));
  CHECK_THROWS_WITH(document_mask(shape, Tensor::zeros(DType::i64, {2, 1})), ContainsSubstring("got [2, 1]"));
  CHECK_THROWS_WITH(document_mask(shape, Tensor::full(DType::fp32, {4}, 0.5)), ContainsSubstring("whole numbers"));
  CHECK_THROWS_WITH(document_mask({1, 1, 5, 4}, four), ContainsSubstring("Lq <= Lk"));
  CHECK_THROWS_WITH(mixed_modality_mask(shape, four, Tensor()), ContainsSubstring("modality must have the shape"));
  CHECK_THROWS_WITH(top_k_mask(full, four, 0), ContainsSubstring("1 or more"));
  CHECK_THROWS_WITH(top_k_mask(full, Tensor::zeros(DType::fp32, {5}), 1), ContainsSubstring("got shape [5]"));
  CHECK_THROWS_WITH(top_k_mask(full, Tensor::full(DType::fp32, {4}, std::nan("")), 1), ContainsSubstring("NaN"));
  CHECK_THROWS_WITH(intersect(full, Mask::full({2, 1, 4, 5})), ContainsSubstring("[2, 1, 4, 4] and [2, 1, 4, 5]"));
}

}  // namespace
}  // namespace attnparity::testing
