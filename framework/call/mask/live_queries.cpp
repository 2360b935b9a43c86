#include "framework/call/mask/live_queries.hpp"

#include <algorithm>

namespace attnparity::inline call {

std::vector<bool> live_queries(const Mask& mask, Index b, Index h, Index q_tile) {
  const Index queries = mask.region(b, h, q_tile, 0).queries();
  std::vector<bool> live(queries);
  Index found = 0;
  TileBits bits;
  for (Index kv_tile = 0; kv_tile < mask.kv_tiles() && found < queries; ++kv_tile) {
    const Coverage coverage = mask.tile(b, h, q_tile, kv_tile, bits);
    if (coverage == Coverage::empty) continue;
    for (Index i = 0; i < queries; ++i) {
      if (live[i]) continue;
      live[i] = coverage == Coverage::full || std::ranges::any_of(bits.rows[i], [](auto word) { return word != 0; });
      if (live[i]) ++found;
    }
  }
  return live;
}

}  // namespace attnparity::inline call
