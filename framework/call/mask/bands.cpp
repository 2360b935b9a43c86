// A mask is a band exactly if it shows as many pairs as the narrowest band around it holds.

#include "framework/call/mask/bands.hpp"

#include <algorithm>
#include <bit>

namespace attnparity::inline call {
namespace {

/// Of one plane's visible pairs: their count, and the range of kv_idx - q_idx.
struct PlaneSurvey {
  Index pairs = 0;
  Index low = INT64_MAX;
  Index high = INT64_MIN;

  void add(Index q_idx, Index first_key, Index last_key, Index keys) {
    low = std::min(low, first_key - q_idx);
    high = std::max(high, last_key - q_idx);
    pairs += keys;
  }
};

PlaneSurvey survey_plane(const Mask& mask, Index b, Index h) {
  PlaneSurvey survey;
  TileBits bits;
  for (Index tile = 0; tile < mask.q_tiles() * mask.kv_tiles(); ++tile) {
    const MaskRegion region = mask.region(b, h, tile / mask.kv_tiles(), tile % mask.kv_tiles());
    const Coverage coverage = mask.tile(b, h, tile / mask.kv_tiles(), tile % mask.kv_tiles(), bits);
    for (Index q_idx = region.q_begin; q_idx < region.q_end && coverage != Coverage::empty; ++q_idx) {
      if (coverage == Coverage::full) survey.add(q_idx, region.kv_begin, region.kv_end - 1, region.keys());
      for (Index word = 0; word < mask_tile / 64 && coverage == Coverage::partial; ++word) {
        const std::uint64_t seen = bits.rows[q_idx - region.q_begin][word];
        const Index first = region.kv_begin + word * 64;
        if (seen == 0) continue;
        survey.add(q_idx, first + std::countr_zero(seen), first + 63 - std::countl_zero(seen), std::popcount(seen));
      }
    }
  }
  return survey;
}

Index pairs_within(const MaskShape& shape, Index b, Alignment alignment, Window window) {
  Index pairs = 0;
  for (Index q_idx = 0; q_idx < shape.queries(b); ++q_idx) {
    const Index centre = q_idx + shape.diagonal(b, alignment);
    const Index end = window.right < 0 ? shape.keys(b) : std::min(centre + window.right + 1, shape.keys(b));
    pairs += std::max<Index>(end - (window.left < 0 ? 0 : std::max<Index>(centre - window.left, 0)), 0);
  }
  return pairs;
}

}  // namespace

std::vector<Band> bands_of(const Mask& mask) {
  const MaskShape& shape = mask.shape();
  const Index heads = mask.distinct_heads();
  std::vector<PlaneSurvey> planes(mask.distinct_batches() * heads);
  for (Index i = 0; i < std::ssize(planes); ++i) planes[i] = survey_plane(mask, i / heads, i % heads);
  std::vector<Band> bands;
  for (const Alignment alignment : {Alignment::top_left, Alignment::bottom_right}) {
    Window window{0, 0};
    for (Index i = 0; i < std::ssize(planes); ++i) {
      if (planes[i].pairs == 0) continue;
      const Index diagonal = shape.diagonal(i / heads, alignment);
      window = {std::max(window.left, diagonal - planes[i].low), std::max(window.right, planes[i].high - diagonal)};
    }
    const auto fits = [&](Window wider) {
      Index i = 0;
      return std::ranges::all_of(planes, [&](const PlaneSurvey& plane) {
        return plane.pairs == pairs_within(shape, i++ / heads, alignment, wider);
      });
    };
    if (!fits(window)) continue;
    if (fits({-1, window.right})) window.left = -1;
    if (fits({window.left, -1})) window.right = -1;
    bands.push_back({alignment, window});
  }
  return bands;
}

}  // namespace attnparity::inline call
