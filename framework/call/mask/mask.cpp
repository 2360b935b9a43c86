#include "framework/call/mask/mask.hpp"

#include <algorithm>
#include <bit>
#include <utility>

#include "framework/base/core/interruption.hpp"
#include "framework/call/mask/tile_cache.hpp"

namespace attnparity::inline call {
namespace {

class FullRule final : public MaskRule {
 public:
  bool visible(Index, Index, Index, Index) const override { return true; }
  Coverage bound(const MaskRegion&) const override { return Coverage::full; }
  bool varies_by_batch() const override { return false; }
  bool varies_by_head() const override { return false; }
  std::string describe() const override { return "none"; }
};

class CallableRule final : public MaskRule {
 public:
  CallableRule(MaskMod mask_mod, std::string description)
      : mask_mod_(std::move(mask_mod)), description_(std::move(description)) {}
  bool visible(Index b, Index h, Index q_idx, Index kv_idx) const override { return mask_mod_(b, h, q_idx, kv_idx); }
  std::string describe() const override { return description_; }

 private:
  MaskMod mask_mod_;
  std::string description_;
};

/// The lowest `count` bits of a word; `count` may lie outside 0 to 64.
std::uint64_t low_bits(Index count) {
  return count >= 64 ? ~std::uint64_t{0} : (std::uint64_t{1} << std::max<Index>(count, 0)) - 1;
}

Coverage coverage_of(const TileBits& bits, const MaskRegion& tile) {
  const Index count = bits.count();
  if (count == 0) return Coverage::empty;
  return count == tile.queries() * tile.keys() ? Coverage::full : Coverage::partial;
}

}  // namespace

void TileBits::set_span(Index i, Index begin, Index end) {
  for (Index word = 0; word < std::ssize(rows[i]); ++word) {
    rows[i][word] |= low_bits(end - 64 * word) & ~low_bits(begin - 64 * word);
  }
}

TileBits& TileBits::operator&=(const TileBits& other) {
  for (Index i = 0; i < mask_tile; ++i) {
    for (Index word = 0; word < std::ssize(rows[i]); ++word) rows[i][word] &= other.rows[i][word];
  }
  return *this;
}

TileBits& TileBits::operator|=(const TileBits& other) {
  for (Index i = 0; i < mask_tile; ++i) {
    for (Index word = 0; word < std::ssize(rows[i]); ++word) rows[i][word] |= other.rows[i][word];
  }
  return *this;
}

Index TileBits::count() const {
  Index count = 0;
  for (const auto& row : rows) {
    for (const std::uint64_t word : row) count += std::popcount(word);
  }
  return count;
}

void MaskRule::fill(const MaskRegion& tile, TileBits& bits) const {
  for (Index q_idx = tile.q_begin; q_idx < tile.q_end; ++q_idx) {
    for (Index kv_idx = tile.kv_begin; kv_idx < tile.kv_end; ++kv_idx) {
      if (visible(tile.b, tile.h, q_idx, kv_idx)) bits.set(q_idx - tile.q_begin, kv_idx - tile.kv_begin);
    }
  }
}

Mask::Mask(const MaskShape& shape, std::shared_ptr<const MaskRule> rule)
    : shape_(shape), rule_(std::move(rule)), cache_(std::make_shared<TileCache>()) {}

Mask Mask::full(const MaskShape& shape) { return {shape, std::make_shared<FullRule>()}; }

bool Mask::is_given() const { return dynamic_cast<const FullRule*>(rule_.get()) == nullptr; }

Mask Mask::from_callable(const MaskShape& shape, MaskMod mask_mod, std::string description) {
  return {shape, std::make_shared<CallableRule>(std::move(mask_mod), std::move(description))};
}

MaskRegion Mask::region(Index b, Index h, Index q_tile, Index kv_tile) const {
  return {b,
          h,
          q_tile * mask_tile,
          std::min((q_tile + 1) * mask_tile, shape_.q_len),
          kv_tile * mask_tile,
          std::min((kv_tile + 1) * mask_tile, shape_.kv_len)};
}

Coverage Mask::tile(Index b, Index h, Index q_tile, Index kv_tile, TileBits& bits) const {
  throw_if_interrupted();
  const MaskRegion pairs = region(rule_->varies_by_batch() ? b : 0, rule_->varies_by_head() ? h : 0, q_tile, kv_tile);
  if (const Coverage proved = rule_->bound(pairs); proved != Coverage::partial) return proved;
  const TileCache::Key key{pairs.b, pairs.h, q_tile, kv_tile};
  if (const auto cached = cache_->find(key, bits)) return *cached;
  TileBits filled;
  rule_->fill(pairs, filled);
  const Coverage coverage = coverage_of(filled, pairs);
  cache_->insert(key, coverage, filled);
  if (coverage == Coverage::partial) bits = filled;
  return coverage;
}

TileBits Mask::bitmap(const MaskRegion& pairs) const {
  TileBits bits;
  if (tile(pairs.b, pairs.h, pairs.q_begin / mask_tile, pairs.kv_begin / mask_tile, bits) == Coverage::full) {
    for (Index i = 0; i < pairs.queries(); ++i) bits.set_span(i, 0, pairs.keys());
  }
  return bits;
}

}  // namespace attnparity::inline call
