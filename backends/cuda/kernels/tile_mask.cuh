#pragma once

// How flash and flex read a block mask, and turn a tile's products into masked scores.

#include "backends/cuda/kernels/tiles.cuh"

namespace attnparity::kernels::ATTNPARITY_SIMT_TARGET {

struct KeyTile {
  Index first_key;
  const TileBits* bitmap;  ///< Of the mask's block that holds the tile; null if that block is full.
};

/// The tiles of `Keys` keys that lie in the blocks that a block's queries may see, first to last.
template <int Keys>
class KeyTiles {
 public:
  __device__ KeyTiles(const BlockMaskView& mask, const Row& block, Index kv_len) : bitmaps_(mask.bitmaps) {
    const Index row = block.b * mask.batch_stride + block.h * mask.head_stride + block.query / mask_tile;
    const Index blocks = mask.row_begin[row + 1] - mask.row_begin[row];
    blocks_ = mask.blocks + mask.row_begin[row];
    count_ = static_cast<int>(blocks) * tiles_per_block;
    while (count_ > 0 && (*this)[count_ - 1].first_key >= kv_len) --count_;
  }

  __device__ int count() const { return count_; }

  __device__ KeyTile operator[](int index) const {
    const BlockMask::Block block = blocks_[index / tiles_per_block];
    return {block.kv_tile * mask_tile + index % tiles_per_block * Keys,
            block.bitmap == BlockMask::full ? nullptr : bitmaps_ + block.bitmap};
  }

 private:
  static_assert(mask_tile % Keys == 0 && mask_tile % block_rows == 0);
  static constexpr int tiles_per_block = mask_tile / Keys;

  const BlockMask::Block* blocks_;
  const TileBits* bitmaps_;
  int count_;
};

/// Which keys of a tile a lane's two rows see.
template <int Keys>
class Visibility {
 public:
  __device__ Visibility(const Attention& attention, const Row& block, const KeyTile& tile) {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const Index query = row_of_lane(block, half).query;
#pragma unroll
      for (int word = 0; word < words; ++word) {
        const Index first_key = tile.first_key + word * word_keys;
        const Index inside = query < attention.q_len && first_key < attention.kv_len ? attention.kv_len - first_key : 0;
        std::uint64_t bits = inside < word_keys ? (std::uint64_t{1} << inside) - 1 : ~std::uint64_t{0};
        if (tile.bitmap != nullptr) bits &= tile.bitmap->rows[query % mask_tile][first_key % mask_tile / word_keys];
        bits_[half][word] = bits >> first_column_of_lane();
      }
    }
  }

  /// Whether the warp sees any key. A tile that it does not see would change nothing, so it is skipped.
  __device__ __forceinline__ bool any_in_warp() const {
    std::uint64_t any = 0;
#pragma unroll
    for (int word = 0; word < words; ++word) any |= bits_[0][word] | bits_[1][word];
    return simt::any_lane(any != 0);
  }

  /// For value i of the lane's fragment.
  __device__ __forceinline__ bool operator[](int i) const {
    return ((bits_[fragment_half(i)][fragment_column(i) / word_keys] >> (fragment_column(i) % word_keys)) & 1) != 0;
  }

 private:
  static constexpr int word_keys = 64;
  static constexpr int words = Keys / word_keys;

  std::uint64_t bits_[2][words];
};

/// Multiplies by the scale, and applies the score terms to the visible pairs.
template <int Keys>
__device__ __forceinline__ void scale_and_modify(const Attention& attention, const Row& block, const KeyTile& tile,
                                                 const Visibility<Keys>& visible, float (&scores)[Keys / 2]) {
#pragma unroll
  for (float& score : scores) score *= attention.scale;
  if (!has_score_terms(attention)) return;

  // The terms are too much code to unroll. A loop needs its arrays in local memory, so it works on a copy.
  float copy[Keys / 2];
  std::uint64_t is_visible = 0;
#pragma unroll
  for (int i = 0; i < Keys / 2; ++i) {
    copy[i] = scores[i];
    is_visible |= std::uint64_t{visible[i]} << i;
  }
#pragma unroll 1
  for (int i = 0; i < Keys / 2; ++i) {
    if (((is_visible >> i) & 1) == 0) continue;
    const Index key = tile.first_key + first_column_of_lane() + fragment_column(i);
    copy[i] = apply_score_terms(attention, row_of_lane(block, fragment_half(i)), key, copy[i]);
  }
#pragma unroll
  for (int i = 0; i < Keys / 2; ++i) scores[i] = copy[i];
}

template <int Keys>
__device__ __forceinline__ void apply_mask(const Visibility<Keys>& visible, float (&scores)[Keys / 2]) {
#pragma unroll
  for (int i = 0; i < Keys / 2; ++i) scores[i] = visible[i] ? scores[i] : -infinity;
}

/// FlashAttention-2 leaves the products unscaled, and puts the scale into the exponent's FMA. That takes a positive
/// scale, under which the largest product is the largest score, and no terms that come after it.
__device__ __forceinline__ bool can_defer_scale(const Attention& attention) {
  return attention.scale > 0 && !has_score_terms(attention);
}

}  // namespace attnparity::kernels::ATTNPARITY_SIMT_TARGET
