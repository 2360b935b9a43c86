#pragma once

#include <cstdint>
#include <vector>

#include "framework/call/mask/mask.hpp"

namespace attnparity::inline call {

/// A mask as a block-sparse kernel reads it: for each row of tiles, the tiles that are not empty.
struct BlockMask {
  struct Block {
    std::int32_t kv_tile;
    std::int32_t bitmap;  ///< An index into `bitmaps`, or `full`.
  };
  static constexpr std::int32_t full = -1;

  MaskShape shape;
  Index batches = 1;  ///< 1 where the mask does not vary by batch.
  Index heads = 1;    ///< 1 where it does not vary by head.
  Index q_tiles = 0;
  /// Row r = (b * heads + h) * q_tiles + q_tile owns blocks[row_begin[r]] to blocks[row_begin[r + 1] - 1], by
  /// ascending kv_tile. A full block at the far edge still ends at the shape's Lk.
  std::vector<std::int64_t> row_begin;
  std::vector<Block> blocks;
  std::vector<TileBits> bitmaps;

  Index row(Index b, Index h, Index q_tile) const {
    return ((batches > 1 ? b : 0) * heads + (heads > 1 ? h : 0)) * q_tiles + q_tile;
  }
};

BlockMask block_mask(const Mask& mask);

}  // namespace attnparity::inline call
