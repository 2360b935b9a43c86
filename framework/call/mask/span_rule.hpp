#pragma once

#include <algorithm>

#include "framework/call/mask/mask.hpp"

namespace attnparity::inline call {

/// A rule that shows each query one run of keys, neither end of which moves back as the query advances.
class SpanRule : public MaskRule {
 public:
  Coverage bound(const MaskRegion& region) const final {
    const Span first = span(region.b, region.q_begin);
    const Span last = span(region.b, region.q_end - 1);
    if (last.end <= region.kv_begin || first.begin >= region.kv_end) return Coverage::empty;
    return last.begin <= region.kv_begin && first.end >= region.kv_end ? Coverage::full : Coverage::partial;
  }

  void fill(const MaskRegion& tile, TileBits& bits) const final {
    for (Index i = 0; i < tile.queries(); ++i) {
      const Span keys = span(tile.b, tile.q_begin + i);
      bits.set_span(i, keys.begin - tile.kv_begin, std::min(keys.end, tile.kv_end) - tile.kv_begin);
    }
  }

  bool varies_by_batch() const override { return false; }
  bool varies_by_head() const final { return false; }

 protected:
  struct Span {
    Index begin;
    Index end;
  };
  /// May reach outside the shape.
  virtual Span span(Index b, Index q_idx) const = 0;
};

}  // namespace attnparity::inline call
