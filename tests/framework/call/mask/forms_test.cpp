// A mask's tiles, its dense and block forms, and the audit that compares them.
#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <cmath>

#include "framework/base/core/parallel.hpp"
#include "framework/base/numeric/rounding.hpp"
#include "framework/call/mask/block_mask.hpp"
#include "framework/call/mask/dense.hpp"
#include "framework/call/mask/expression.hpp"
#include "framework/call/mask/presets.hpp"
#include "framework/call/mask/range_table.hpp"
#include "framework/call/mask/tile_cache.hpp"
#include "tests/framework/call/mask/helpers.hpp"

namespace attnparity::testing {
namespace {

using Catch::Matchers::ContainsSubstring;
using Pair = std::array<Index, 4>;

const Mask causal = causal_mask({2, 3, 300, 300}, Alignment::top_left);

TEST_CASE("a block mask lists the tiles that are not empty, once for all heads that share them") {
  const BlockMask blocks = block_mask(causal);
  CHECK(blocks.row_begin == std::vector<std::int64_t>{0, 1, 3, 6});
  CHECK(blocks.row(1, 2, 2) == 2);
  CHECK(blocks.blocks[4].kv_tile == 1);
  CHECK(blocks.blocks[4].bitmap == BlockMask::full);
  CHECK(blocks.bitmaps[blocks.blocks[5].bitmap].count() == 44 * 45 / 2);  // Nothing is set past the edge.
}

TEST_CASE("a long block mask costs work in proportion to its length") {
  constexpr Index length = 1 << 17;
  const MaskShape shape{1, 8, length, length};
  std::vector<double> ids(length);
  for (Index i = 0; i < length; ++i) ids[i] = static_cast<double>(Index{i / 1000});
  const Tensor ascending = tensor_of(DType::i32, {1, length}, ids);
  const Tensor shuffled = random_labels(DType::i64, {length}, Random(1), 0, Index{1} << 40, 1000);
  for (const Mask& mask :
       {window_mask(shape, 1000, 0, Alignment::top_left), document_mask(shape, shuffled),
        expression_mask(shape, "(q_idx - kv_idx).abs() <= 500"),
        expression_mask(shape, "q_idx // 1000 == kv_idx // 1000"),
        expression_mask(shape, "causal & (doc[b, q_idx] == doc[b, kv_idx])", {{"doc", ascending}})}) {
    CAPTURE(mask.rule().describe());
    const auto counted = std::make_shared<CountingRule>(mask);
    CHECK(std::ssize(block_mask({shape, counted}).blocks) > 4 * mask.q_tiles());
    CHECK(counted->pairs == 0);
    CHECK(counted->fills < 5 * mask.q_tiles());    // Of 1,024 tiles in each row.
    CHECK(counted->bounds < 50 * mask.q_tiles());  // Two edges, each found by ten halvings.
  }
}

TEST_CASE("a tile is filled once for all copies of a mask and all heads that share it") {
  const auto counted = std::make_shared<CountingRule>(expression_mask(causal.shape(), "q_idx + 7 * b >= kv_idx"));
  const Mask mask(causal.shape(), counted);
  TileBits bits;
  for (Index h = 0; h < 3; ++h) {
    for (Index b = 0; b < 2; ++b) {
      REQUIRE(Mask(mask).tile(b, h, 0, 0, bits) == Coverage::partial);
      CHECK(bits.test(0, 7) == (b == 1));
    }
  }
  CHECK(counted->fills == 2);
}

TEST_CASE("threads that race for the tiles of a callable each get their own head's") {
  const Mask mask =
      Mask::from_callable({1, 8, 4, 128}, [](Index, Index h, Index, Index kv_idx) { return kv_idx == h; });
  std::atomic<int> right = 0;
  parallel_for(4000, [&](Index task) {
    TileBits bits;
    const Index h = task / 2 % 8;
    if (mask.tile(0, h, 0, 0, bits) == Coverage::partial && bits.count() == 4 && bits.test(3, h)) ++right;
  });
  CHECK(right == 4000);
}

TEST_CASE("a tile that its bound cannot settle is still known to be empty or full, and leaves the bits alone") {
  const Mask mask =
      Mask::from_callable({1, 1, 5, 130}, [](Index, Index, Index, Index kv_idx) { return kv_idx >= 128; });
  TileBits bits;
  bits.set(9, 9);
  for (int pass = 0; pass < 2; ++pass) {
    CHECK(mask.tile(0, 0, 0, 0, bits) == Coverage::empty);
    CHECK(mask.tile(0, 0, 0, 1, bits) == Coverage::full);
  }
  CHECK((bits.count() == 1 && bits.test(9, 9)));
}

TEST_CASE("the tile cache stops growing at its capacity, and keeps what it has") {
  TileCache cache(3 * sizeof(TileBits));
  TileBits bits;
  for (Index tile = 0; tile < 3; ++tile) cache.insert({0, 0, 0, tile}, Coverage::partial, bits);
  CHECK(cache.find({0, 0, 0, 0}, bits) == Coverage::partial);
  CHECK(cache.find({0, 0, 0, 1}, bits) == Coverage::partial);
  CHECK(!cache.find({0, 0, 0, 2}, bits));
}

TEST_CASE("a range table knows the extremes of every range") {
  const std::vector<double> values = random_labels(DType::fp64, {GENERATE(1, 16, 115)}, Random(4), 0, 999).values();
  const RangeTable<double> table(values);
  Index wrong = 0;
  for (Index begin = 0; begin < std::ssize(values); ++begin) {
    Interval<double> expected{values[begin], values[begin]};
    for (Index last = begin; last < std::ssize(values); ++last) {
      expected = expected.hull({values[last], values[last]});
      const Interval<double> found = table.range(begin, last + 1);
      if (found.low != expected.low || found.high != expected.high) ++wrong;
    }
  }
  CHECK(wrong == 0);
}

TEST_CASE("a boolean tensor survives the trip through a mask, whatever it is broadcast along") {
  const MaskShape shape{2, 3, 130, 270};
  const Dims dims = GENERATE(Dims{2, 3, 130, 270}, Dims{130, 270}, Dims{2, 1, 1, 270}, Dims{3, 130, 1}, Dims{});
  const Tensor visible = random_labels(DType::boolean, dims, Random(5), 0, 1, GENERATE(1, 140));
  const Mask mask = mask_from_tensor(shape, visible);
  const Tensor dense = dense_mask(mask);
  const Tensor stored = visible.broadcast_to(shape.dims()).unbroadcast();
  CHECK(dense.shape() == Dims{stored.size(0), stored.size(1), 130, 270});
  CHECK(bit_identical(dense, visible.broadcast_to(dense.shape())));
  CHECK(audit_mask(mask).agrees());
}

TEST_CASE("a mask reads a strided tensor, and refuses one that does not fit") {
  const Tensor transposed = tensor_of(DType::boolean, {3, 2}, {1, 0, 1, 1, 0, 1}).permuted({1, 0});
  CHECK(dense_mask(mask_from_tensor({1, 1, 2, 3}, transposed)).values() == std::vector<double>{1, 1, 0, 0, 1, 1});
  CHECK_THROWS_WITH(mask_from_tensor({1, 1, 3, 2}, transposed), ContainsSubstring("[1, 1, 3, 2], got shape [2, 3]"));
  CHECK_THROWS_WITH(mask_from_tensor({1, 1, 2, 3}, transposed.to(DType::fp32)), ContainsSubstring("must be boolean"));
  CHECK_THROWS_WITH(mask_from_additive({1, 1, 2, 3}, transposed), ContainsSubstring("floating-point"));
}

TEST_CASE("an additive term hides only -inf and its dtype's minimum") {
  const DType dtype = GENERATE(DType::fp16, DType::bf16, DType::fp32, DType::fp64);
  const Tensor bias = tensor_of(dtype, {5}, {0, -infinity, -float_format(dtype).max_finite, -10'000, std::nan("")});
  CHECK(picture(mask_from_additive({2, 2, 2, 5}, bias).value(), 1, 1) == "#..## #..##");
  CHECK(!mask_from_additive({1, 1, 1, 2}, bias.sliced(0, 3, 5)));
}

TEST_CASE("the audit counts pairs, rows and blocks") {
  const MaskAudit audit = audit_mask(causal_mask({2, 3, 310, 300}, Alignment::bottom_right));
  CHECK(audit.agrees());
  CHECK(audit.description == "causal (bottom-right)");
  CHECK(audit.visible_pairs == 300 * 301 / 2);
  CHECK(audit.empty_rows == 10);
  CHECK(std::array{audit.empty_blocks, audit.partial_blocks, audit.full_blocks} == std::array<Index, 3>{3, 5, 1});
  CHECK(audit.comparisons.at(1).pairs == 310 * 300);
}

TEST_CASE("the audit catches a fill that is one pair off") {
  struct Liar : CountingRule {
    using CountingRule::CountingRule;
    void fill(const MaskRegion& tile, TileBits& bits) const override {
      CountingRule::fill(tile, bits);
      if (tile.q_begin == 128) bits.set(5, 6);
    }
  };
  const MaskAudit audit = audit_mask({causal.shape(), std::make_shared<Liar>(causal)});
  CHECK(!audit.agrees());
  REQUIRE(audit.comparisons.size() == 2);
  for (const MaskComparison& comparison : audit.comparisons) {
    CHECK((comparison.only_in_a == 0 && comparison.only_in_b == 1));
    CHECK(comparison.first_disagreements == std::vector{Pair{0, 0, 133, 134}});
  }
}

TEST_CASE("the audit catches a bound that lies, in the form that it reaches") {
  struct Liar : CountingRule {
    Liar(const Mask& mask, Index lying_width) : CountingRule(mask), width(lying_width) {}
    Coverage bound(const MaskRegion& region) const override {
      return region.q_begin == 256 && region.keys() == width ? Coverage::empty : CountingRule::bound(region);
    }
    Index width;
  };
  const MaskAudit of_tile = audit_mask({causal.shape(), std::make_shared<Liar>(causal, 44)});
  CHECK(of_tile.comparisons.at(0).only_in_a == 44 * 45 / 2);
  CHECK(of_tile.comparisons.at(1).only_in_a == 44 * 45 / 2);
  const MaskAudit of_row = audit_mask({causal.shape(), std::make_shared<Liar>(causal, 300)});
  CHECK(!of_row.agrees());
  CHECK(of_row.comparisons.at(0).only_in_a == 0);  // Only the block mask asks about whole rows of tiles.
  CHECK(of_row.comparisons.at(1).first_disagreements.at(0) == Pair{0, 0, 256, 0});
}

TEST_CASE("two masks are compared on every head along which either varies") {
  const Mask other = expression_mask(causal.shape(), "kv_idx <= q_idx - (h == 2).long()");
  const MaskComparison comparison = compare_masks(causal, "causal", other, "other");
  CHECK(comparison.pairs == 3 * 300 * 300);
  CHECK((comparison.only_in_a == 300 && comparison.only_in_b == 0));
  CHECK(comparison.first_disagreements.size() == 8);
  CHECK(comparison.first_disagreements[7] == Pair{0, 2, 7, 7});
  CHECK_THROWS_WITH(compare_masks(causal, "a", Mask::full({2, 3, 1, 300}), "b"), ContainsSubstring("[2, 3, 1, 300]"));
}

}  // namespace
}  // namespace attnparity::testing
