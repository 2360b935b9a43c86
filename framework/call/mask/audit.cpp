#include "framework/call/mask/audit.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <atomic>
#include <cstdint>

#include "framework/base/core/error.hpp"
#include "framework/base/core/interruption.hpp"
#include "framework/base/core/parallel.hpp"
#include "framework/call/mask/block_mask.hpp"
#include "framework/call/mask/dense.hpp"
#include "framework/call/mask/tile_rows.hpp"

namespace attnparity::inline call {
namespace {

constexpr std::size_t listed_disagreements = 8;

/// The pairs of one row of tiles, [its queries, Lk], 1 where visible. Working by strips keeps memory linear in length.
using Strip = std::vector<std::uint8_t>;

MaskRegion region_of(const Mask& mask, const TileRow& row) {
  MaskRegion region = mask.region(row.b, row.h, row.q_tile, 0);
  region.kv_end = mask.shape().kv_len;
  return region;
}

Strip strip_of_rule(const Mask& mask, const MaskRegion& region) {
  Strip strip(region.queries() * region.keys());
  auto next = strip.begin();
  for (Index q_idx = region.q_begin; q_idx < region.q_end; ++q_idx) {
    throw_if_interrupted();
    for (Index kv_idx = 0; kv_idx < region.kv_end; ++kv_idx) {
      *next++ = mask.visible(region.b, region.h, q_idx, kv_idx) ? 1 : 0;
    }
  }
  return strip;
}

Strip strip_of_dense(const Mask& mask, const MaskRegion& region) {
  Strip strip(region.queries() * region.keys());
  write_dense_rows(mask, region.b, region.h, region.q_begin / mask_tile, strip);
  return strip;
}

Strip strip_of_blocks(const BlockMask& mask, const MaskRegion& region) {
  Strip strip(region.queries() * region.keys());
  const Index row = mask.row(region.b, region.h, region.q_begin / mask_tile);
  for (Index at = mask.row_begin[row]; at < mask.row_begin[row + 1]; ++at) {
    throw_if_interrupted();
    const auto [kv_tile, bitmap] = mask.blocks[at];
    const Index kv_begin = kv_tile * mask_tile;
    const Index keys = std::min(mask_tile, region.kv_end - kv_begin);
    for (Index i = 0; i < region.queries(); ++i) {
      for (Index j = 0; j < keys; ++j) {
        strip[i * region.keys() + kv_begin + j] = bitmap == BlockMask::full || mask.bitmaps[bitmap].test(i, j) ? 1 : 0;
      }
    }
  }
  return strip;
}

void count_strip(const Strip& strip, const MaskRegion& region, GridCounter& counter) {
  for (Index i = 0; i < region.queries(); ++i) {
    throw_if_interrupted();
    const auto row = strip.begin() + i * region.keys();
    for (Index first = 0; first < region.keys(); first += counter.keys_per_cell()) {
      const Index last = std::min(first + counter.keys_per_cell(), region.keys());
      counter.add(region.q_begin + i, first, std::count(row + first, row + last, 1));
    }
  }
}

MaskGrid grid_of_blocks(const Mask& mask, const BlockMask& blocks) {
  GridCounter halves(mask.shape(), mask_tile);
  for (Index q_tile = 0; q_tile < blocks.q_tiles; ++q_tile) {
    for (Index at = blocks.row_begin[q_tile]; at < blocks.row_begin[q_tile + 1]; ++at) {
      const auto [kv_tile, bitmap] = blocks.blocks[at];
      const MaskRegion tile = mask.region(0, 0, q_tile, kv_tile);
      halves.add(tile.q_begin, tile.kv_begin, tile.queries() * tile.keys() * (bitmap == BlockMask::full ? 2 : 1));
    }
  }
  return halves.grid(2);
}

/// Compares two forms strip by strip, from several threads at once.
class Comparer {
 public:
  Comparer(const MaskShape& shape, const TileRows& rows) : rows_(rows), strips_(rows.size()), disagreements_(shape) {}

  void add(Index row, const Strip& a, const Strip& b, const MaskRegion& region) {
    MaskComparison& comparison = strips_[row];
    comparison.pairs = std::ssize(a);
    if (a == b) return;
    Strip differs(a.size());
    for (Index at = 0; at < comparison.pairs; ++at) {
      if (at % (1 << 20) == 0) throw_if_interrupted();
      if (a[at] == b[at]) continue;
      differs[at] = 1;
      ++(a[at] != 0 ? comparison.only_in_a : comparison.only_in_b);
      if (comparison.first_disagreements.size() == listed_disagreements) continue;
      comparison.first_disagreements.push_back(
          {region.b, region.h, region.q_begin + at / region.keys(), at % region.keys()});
    }
    count_strip(differs, region, disagreements_);
  }

  MaskComparison total(const std::string& a, const std::string& b) const {
    MaskComparison sum{a, b, 0, 0, 0, {}};
    for (const MaskComparison& strip : strips_) {
      sum.pairs += strip.pairs;
      sum.only_in_a += strip.only_in_a;
      sum.only_in_b += strip.only_in_b;
      for (const auto& pair : strip.first_disagreements) {
        if (sum.first_disagreements.size() < listed_disagreements) sum.first_disagreements.push_back(pair);
      }
    }
    if (!sum.first_disagreements.empty()) sum.disagreements = disagreements_.grid(rows_.batches * rows_.heads);
    return sum;
  }

 private:
  TileRows rows_;
  std::vector<MaskComparison> strips_;
  GridCounter disagreements_;
};

}  // namespace

bool MaskAudit::agrees() const {
  return std::ranges::all_of(comparisons, [](const auto& pair) { return pair.only_in_a == 0 && pair.only_in_b == 0; });
}

MaskAudit audit_mask(const Mask& mask) {
  const BlockMask blocks = block_mask(mask);
  const TileRows rows{blocks.batches, blocks.heads, blocks.q_tiles};
  Comparer with_dense(mask.shape(), rows);
  Comparer with_blocks(mask.shape(), rows);
  GridCounter visible(mask.shape());
  std::atomic<Index> visible_pairs = 0;
  std::atomic<Index> empty_rows = 0;
  parallel_for(rows.size(), [&](Index row) {
    const MaskRegion region = region_of(mask, rows[row]);
    const Strip truth = strip_of_rule(mask, region);
    with_dense.add(row, truth, strip_of_dense(mask, region), region);
    with_blocks.add(row, truth, strip_of_blocks(blocks, region), region);
    if (region.b == 0 && region.h == 0) count_strip(truth, region, visible);
    for (Index i = 0; i < region.queries(); ++i) {
      const Index seen = std::count(truth.begin() + i * region.keys(), truth.begin() + (i + 1) * region.keys(), 1);
      visible_pairs += seen;
      if (seen == 0) ++empty_rows;
    }
  });
  return {.description = mask.rule().describe(),
          .visible_pairs = visible_pairs,
          .empty_rows = empty_rows,
          .empty_blocks = rows.size() * mask.kv_tiles() - std::ssize(blocks.blocks),
          .partial_blocks = std::ssize(blocks.bitmaps),
          .full_blocks = std::ssize(blocks.blocks) - std::ssize(blocks.bitmaps),
          .comparisons = {with_dense.total("mask_mod", "dense mask"), with_blocks.total("mask_mod", "block mask")},
          .picture = {mask.shape().q_len, mask.shape().kv_len, rows.batches * rows.heads, visible.grid(1),
                      grid_of_blocks(mask, blocks)}};
}

MaskComparison compare_masks(const Mask& a, const std::string& a_name, const Mask& b, const std::string& b_name) {
  if (a.shape() != b.shape()) {
    throw InputError(fmt::format("cannot compare {} of shape {} with {} of shape {}", a_name,
                                 format_dims(a.shape().dims()), b_name, format_dims(b.shape().dims())));
  }
  const TileRows rows{std::max(a.distinct_batches(), b.distinct_batches()),
                      std::max(a.distinct_heads(), b.distinct_heads()), a.q_tiles()};
  Comparer comparer(a.shape(), rows);
  parallel_for(rows.size(), [&](Index row) {
    const MaskRegion region = region_of(a, rows[row]);
    comparer.add(row, strip_of_dense(a, region), strip_of_dense(b, region), region);
  });
  return comparer.total(a_name, b_name);
}

}  // namespace attnparity::inline call
