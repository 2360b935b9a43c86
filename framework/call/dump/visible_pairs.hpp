#pragma once

#include <algorithm>

#include "framework/call/mask/mask.hpp"

namespace attnparity::inline call {

struct Asking {
  bool each_head = false;  ///< Also where heads have the same mask.
  /// Also between the first and the last of a full tile. Those two answer for a band, a chunk or a length.
  bool each_query = false;
};

/// Whether holds(b, h, q_idx, kv_idx) at every pair that the mask shows. If so, hiding the other pairs changes nothing.
template <class Predicate>
bool holds_where_visible(const Mask& mask, const Asking& asking, Predicate holds) {
  const Index heads = asking.each_head ? mask.shape().heads : mask.distinct_heads();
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
    const Index step = coverage == Coverage::full && !asking.each_query ? std::max<Index>(1, tile.queries() - 1) : 1;
    for (Index i = 0; i < tile.queries(); i += step) {
      for (Index j = 0; j < tile.keys(); ++j) {
        const bool is_visible = coverage == Coverage::full || bits.test(i, j);
        if (is_visible && !holds(b, h, tile.q_begin + i, tile.kv_begin + j)) return false;
      }
    }
  }
  return true;
}

}  // namespace attnparity::inline call
