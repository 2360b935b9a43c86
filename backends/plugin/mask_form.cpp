#include "backends/plugin/mask_form.hpp"

#include <algorithm>
#include <array>
#include <bit>

namespace attnparity {
namespace {

/// The pairs of query i and key j with low <= j - i <= high; at first, none.
struct Band {
  Index low = INT64_MAX;
  Index high = INT64_MIN;
};

/// The narrowest band that holds the visible pairs seen so far, and how many they are.
struct Survey {
  Band band;
  Index pairs = 0;

  void add(Index q_idx, Index first_key, Index last_key, Index keys) {
    band = {std::min(band.low, first_key - q_idx), std::max(band.high, last_key - q_idx)};
    pairs += keys;
  }
};

void survey_tile(const Mask& mask, Index b, Index h, Index q_tile, Index kv_tile, TileBits& bits, Survey& survey) {
  const Coverage coverage = mask.tile(b, h, q_tile, kv_tile, bits);
  if (coverage == Coverage::empty) return;
  const Index q_begin = q_tile * mask_tile;
  const Index kv_begin = kv_tile * mask_tile;
  const Index keys = std::min(mask_tile, mask.shape().kv_len - kv_begin);
  for (Index i = 0; i < std::min(mask_tile, mask.shape().q_len - q_begin); ++i) {
    if (coverage == Coverage::full) {
      survey.add(q_begin + i, kv_begin, kv_begin + keys - 1, keys);
      continue;
    }
    for (Index word = 0; word < mask_tile / 64; ++word) {
      const std::uint64_t seen = bits.rows[i][word];
      const Index first = kv_begin + word * 64;
      if (seen == 0) continue;
      survey.add(q_begin + i, first + std::countr_zero(seen), first + 63 - std::countl_zero(seen), std::popcount(seen));
    }
  }
}

Index pairs_in(const Band& band, const MaskShape& shape) {
  Index pairs = 0;
  for (Index i = 0; i < shape.q_len; ++i) {
    pairs += std::max<Index>(std::min(i + band.high + 1, shape.kv_len) - std::max<Index>(i + band.low, 0), 0);
  }
  return pairs;
}

/// A mask is a band exactly if it shows as many pairs as the narrowest band around it holds, in every head.
std::optional<Band> as_band(const Mask& mask) {
  const Index batches = mask.rule().varies_by_batch() ? mask.shape().batch : 1;
  const Index heads = mask.rule().varies_by_head() ? mask.shape().heads : 1;
  Survey survey;
  TileBits bits;
  for (Index plane = 0; plane < batches * heads; ++plane) {
    for (Index tile = 0; tile < mask.q_tiles() * mask.kv_tiles(); ++tile) {
      survey_tile(mask, plane / heads, plane % heads, tile / mask.kv_tiles(), tile % mask.kv_tiles(), bits, survey);
    }
    if (survey.pairs == 0 || survey.pairs != (plane + 1) * pairs_in(survey.band, mask.shape())) return std::nullopt;
  }
  return survey.band;
}

ap_mask of_kind(ap_mask_kind kind) {
  ap_mask form{};
  form.kind = kind;
  return form;
}

std::optional<ap_mask> band_form(const Band& band, const MaskShape& shape, std::uint64_t capabilities) {
  const Index bottom_right = shape.kv_len - shape.q_len;
  const bool open_before = band.low == 1 - shape.q_len;
  const auto declared = [&](std::uint64_t capability) { return (capabilities & capability) != 0; };
  const auto around = [&](Index diagonal) { return band.low <= diagonal && diagonal <= band.high; };
  struct Candidate {
    ap_mask_kind kind;
    Index diagonal;
    bool fits;
  };
  const std::array<Candidate, 5> candidates{{
      {AP_MASK_NONE, 0, open_before && band.high == shape.kv_len - 1},
      {AP_MASK_CAUSAL, 0, declared(AP_CAN_CAUSAL_TOP_LEFT) && open_before && band.high == 0},
      {AP_MASK_CAUSAL, bottom_right, declared(AP_CAN_CAUSAL_BOTTOM_RIGHT) && open_before && band.high == bottom_right},
      {AP_MASK_WINDOW, 0, declared(AP_CAN_WINDOW_TOP_LEFT) && around(0)},
      {AP_MASK_WINDOW, bottom_right, declared(AP_CAN_WINDOW_BOTTOM_RIGHT) && around(bottom_right)},
  }};
  const auto chosen = std::ranges::find_if(candidates, &Candidate::fits);
  if (chosen == candidates.end()) return std::nullopt;
  ap_mask form = of_kind(chosen->kind);
  form.diagonal = chosen->diagonal;
  form.before = chosen->diagonal - band.low;
  form.after = band.high - chosen->diagonal;
  return form;
}

}  // namespace

std::optional<ap_mask> mask_form(const Mask& mask, std::uint64_t capabilities) {
  if (const auto band = as_band(mask)) {
    if (const auto form = band_form(*band, mask.shape(), capabilities)) return form;
  }
  if ((capabilities & AP_CAN_BLOCK_MASK) != 0) return of_kind(AP_MASK_BLOCKS);
  if ((capabilities & AP_CAN_DENSE_MASK) != 0) return of_kind(AP_MASK_DENSE);
  return std::nullopt;
}

}  // namespace attnparity
