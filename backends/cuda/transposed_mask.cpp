#include "backends/cuda/transposed_mask.hpp"

#include <utility>

#include "framework/base/core/parallel.hpp"

namespace attnparity {
namespace {

TileBits transposed(const TileBits& bits) {
  TileBits result;
  for (Index query = 0; query < mask_tile; ++query) {
    for (Index key = 0; key < mask_tile; ++key) {
      result.rows[key][query / 64] |= std::uint64_t{bits.test(query, key)} << (query % 64);
    }
  }
  return result;
}

}  // namespace

BlockMask transposed(const BlockMask& mask) {
  BlockMask result{mask.shape, mask.batches, mask.heads, ceil_div(mask.shape.kv_len, mask_tile), {0}, {}, {}};
  std::swap(result.shape.q_len, result.shape.kv_len);

  std::vector<std::vector<BlockMask::Block>> columns(mask.batches * mask.heads * result.q_tiles);
  for (Index row = 0; row + 1 < std::ssize(mask.row_begin); ++row) {
    const auto q_tile = static_cast<std::int32_t>(row % mask.q_tiles);
    for (Index i = mask.row_begin[row]; i < mask.row_begin[row + 1]; ++i) {
      const BlockMask::Block& block = mask.blocks[i];
      columns[row / mask.q_tiles * result.q_tiles + block.kv_tile].push_back({q_tile, block.bitmap});
    }
  }
  for (const std::vector<BlockMask::Block>& column : columns) {
    result.blocks.insert(result.blocks.end(), column.begin(), column.end());
    result.row_begin.push_back(std::ssize(result.blocks));
  }

  result.bitmaps.resize(mask.bitmaps.size());
  parallel_for(std::ssize(mask.bitmaps), [&](Index i) { result.bitmaps[i] = transposed(mask.bitmaps[i]); });
  return result;
}

}  // namespace attnparity
