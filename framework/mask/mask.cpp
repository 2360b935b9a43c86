#include "framework/mask/mask.hpp"

#include <algorithm>
#include <bit>
#include <utility>

namespace attnparity {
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

}  // namespace

void MaskRule::fill(const MaskRegion& tile, TileBits& bits) const {
  for (Index q_idx = tile.q_begin; q_idx < tile.q_end; ++q_idx) {
    for (Index kv_idx = tile.kv_begin; kv_idx < tile.kv_end; ++kv_idx) {
      if (visible(tile.b, tile.h, q_idx, kv_idx)) bits.set(q_idx - tile.q_begin, kv_idx - tile.kv_begin);
    }
  }
}

Mask::Mask(const MaskShape& shape, std::shared_ptr<const MaskRule> rule) : shape_(shape), rule_(std::move(rule)) {}

Mask Mask::full(const MaskShape& shape) { return {shape, std::make_shared<FullRule>()}; }

Mask Mask::from_callable(const MaskShape& shape, MaskMod mask_mod, std::string description) {
  return {shape, std::make_shared<CallableRule>(std::move(mask_mod), std::move(description))};
}

Coverage Mask::tile(Index b, Index h, Index q_tile, Index kv_tile, TileBits& bits) const {
  const MaskRegion region{b,
                          h,
                          q_tile * mask_tile,
                          std::min((q_tile + 1) * mask_tile, shape_.q_len),
                          kv_tile * mask_tile,
                          std::min((kv_tile + 1) * mask_tile, shape_.kv_len)};
  if (const Coverage proved = rule_->bound(region); proved != Coverage::partial) return proved;
  bits = {};
  rule_->fill(region, bits);
  Index count = 0;
  for (const auto& row : bits.rows) count += std::popcount(row[0]) + std::popcount(row[1]);
  if (count == 0) return Coverage::empty;
  return count == (region.q_end - region.q_begin) * (region.kv_end - region.kv_begin) ? Coverage::full
                                                                                      : Coverage::partial;
}

}  // namespace attnparity
