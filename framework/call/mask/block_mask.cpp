#include "framework/call/mask/block_mask.hpp"

#include "framework/base/core/parallel.hpp"
#include "framework/call/mask/tile_rows.hpp"

namespace attnparity::inline call {
namespace {

/// One row of tiles, whose blocks index its own bitmaps.
struct RowBlocks {
  std::vector<BlockMask::Block> blocks;
  std::vector<TileBits> bitmaps;
};

/// Appends the key tiles [begin, end), halving the range until the rule proves something of it.
void bisect(const Mask& mask, const TileRow& row, std::int32_t begin, std::int32_t end, RowBlocks& found) {
  if (end - begin == 1) {
    TileBits bits;
    const Coverage coverage = mask.tile(row.b, row.h, row.q_tile, begin, bits);
    if (coverage == Coverage::full) found.blocks.push_back({begin, BlockMask::full});
    if (coverage != Coverage::partial) return;
    found.blocks.push_back({begin, static_cast<std::int32_t>(found.bitmaps.size())});
    found.bitmaps.push_back(bits);
    return;
  }
  MaskRegion region = mask.region(row.b, row.h, row.q_tile, end - 1);
  region.kv_begin = begin * mask_tile;
  const Coverage proved = mask.rule().bound(region);
  if (proved == Coverage::full) {
    for (std::int32_t kv_tile = begin; kv_tile < end; ++kv_tile) found.blocks.push_back({kv_tile, BlockMask::full});
  } else if (proved == Coverage::partial) {
    const std::int32_t middle = begin + (end - begin) / 2;
    bisect(mask, row, begin, middle, found);
    bisect(mask, row, middle, end, found);
  }
}

void append(BlockMask& mask, const RowBlocks& row) {
  for (BlockMask::Block block : row.blocks) {
    if (block.bitmap != BlockMask::full) block.bitmap += static_cast<std::int32_t>(mask.bitmaps.size());
    mask.blocks.push_back(block);
  }
  mask.bitmaps.insert(mask.bitmaps.end(), row.bitmaps.begin(), row.bitmaps.end());
  mask.row_begin.push_back(std::ssize(mask.blocks));
}

}  // namespace

BlockMask block_mask(const Mask& mask) {
  const TileRows rows{mask.distinct_batches(), mask.distinct_heads(), mask.q_tiles()};
  const auto kv_tiles = static_cast<std::int32_t>(mask.kv_tiles());
  std::vector<RowBlocks> found(rows.size());
  if (kv_tiles > 0) parallel_for(rows.size(), [&](Index row) { bisect(mask, rows[row], 0, kv_tiles, found[row]); });

  BlockMask result{mask.shape(), rows.batches, rows.heads, rows.q_tiles, {0}, {}, {}};
  for (RowBlocks& row : found) {
    append(result, row);
    row = {};
  }
  return result;
}

}  // namespace attnparity::inline call
