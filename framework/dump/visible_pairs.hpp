#pragma once

#include "framework/core/interruption.hpp"
#include "framework/mask/mask.hpp"

namespace attnparity {

/// Whether holds(b, h, q_idx, kv_idx) at every pair that the mask shows. If so, hiding the other pairs changes
/// nothing. Heads with the same mask are asked about once, unless `by_head`.
template <class Predicate>
bool holds_where_visible(const Mask& mask, bool by_head, Predicate holds) {
  const Index heads = by_head ? mask.shape().heads : mask.distinct_heads();
  const Index tiles = mask.q_tiles() * mask.kv_tiles();
  TileBits bits;
  for (Index task = 0; task < mask.shape().batch * heads * tiles; ++task) {
    const Index b = task / tiles / heads;
    const Index h = task / tiles % heads;
    const Index q_tile = task % tiles / mask.kv_tiles();
    const Index kv_tile = task % mask.kv_tiles();
    const Coverage coverage = mask.tile(b, h, q_tile, kv_tile, bits);
    if (coverage == Coverage::empty) continue;
    const MaskRegion tile = mask.region(b, h, q_tile, kv_tile);
    for (Index i = 0; i < tile.queries(); ++i) {
      for (Index j = 0; j < tile.keys(); ++j) {
        const bool is_visible = coverage == Coverage::full || bits.test(i, j);
        if (is_visible && !holds(b, h, tile.q_begin + i, tile.kv_begin + j)) return false;
      }
    }
  }
  return true;
}

}  // namespace attnparity
