// Attention with FlexAttention's tile order and roundings.
//
//   q [B, Hq, Lq, D], k [B, Hkv, Lk, D], v [B, Hkv, Lk, Dv]  ->  out [B, Hq, Lq, Dv], lse [B, Hq, Lq]
//
// The block mask's partial blocks come first, then its full ones. A score is scaled, modified, masked and multiplied
// by log2(e) in separate steps, and the output is divided by the sum. `aligned` gives up each of these for flash's way.

#include "backends/cuda/kernels/online_softmax.cuh"
#include "backends/cuda/kernels/tile_mask.cuh"

namespace attnparity::kernels::ATTNPARITY_SIMT_TARGET {

inline constexpr int flex_keys = 64;

/// Walks the tiles twice, for the partial blocks and then for the full ones; or, if aligned, once backwards.
class FlexOrder {
 public:
  __device__ FlexOrder(const KeyTiles<flex_keys>& tiles, bool aligned) : tiles_(tiles), aligned_(aligned) {}

  /// False after the last tile.
  __device__ __forceinline__ bool next(KeyTile& tile) {
    const int count = tiles_.count();
    while (step_ < (aligned_ ? count : 2 * count)) {
      const bool second_walk = step_ >= count;
      tile = tiles_[aligned_ ? count - 1 - step_ : step_ - (second_walk ? count : 0)];
      ++step_;
      if (aligned_ || second_walk == (tile.bitmap == nullptr)) return true;
    }
    return false;
  }

 private:
  KeyTiles<flex_keys> tiles_;
  bool aligned_;
  int step_ = 0;
};

template <class T>
__global__ void __launch_bounds__(block_threads) flex_kernel(const FusedArguments arguments) {
  const Attention& attention = arguments.attention;
  const bool aligned = arguments.aligned;
  const Row block = first_row_of_block(attention);
  const SharedTiles shared(attention, block, TileShapes(attention, flex_keys));
  FlexOrder order(KeyTiles<flex_keys>(arguments.mask, block, attention.kv_len), aligned);
  const bool defer_scale = aligned && can_defer_scale(attention);
  OnlineSoftmax<T, most_panels> softmax(attention, defer_scale ? attention.scale_log2e : (aligned ? simt::log2e : 1));

  shared.q.start_load(block.query);
  simt::cp_async_wait<0>();
  for (KeyTile tile{}; order.next(tile);) {
    __syncthreads();  // Every warp is done with the previous tile.
    shared.k.start_load(tile.first_key);
    shared.v.start_load(tile.first_key);
    const Visibility<flex_keys> visible(attention, block, tile);
    simt::cp_async_wait<0>();
    __syncthreads();  // Q, K and V have arrived.
    if (!visible.any_in_warp()) continue;

    float scores[flex_keys / 2] = {};
    multiply_keys<T>(shared.q, shared.k, scores);
    if (!defer_scale) scale_and_modify(attention, block, tile, visible, scores);
    apply_mask(visible, scores);
    if (!aligned) {
#pragma unroll
      for (float& score : scores) score *= simt::log2e;
    }
    softmax.add_tile(scores, shared.v);
  }
  softmax.finish(attention, block, aligned ? Normalisation::times_reciprocal : Normalisation::division);
}

void run_flex(const FusedArguments& arguments) {
  const simt::Launch launch = fused_launch(arguments.attention, flex_keys);
  if (arguments.attention.q.dtype == DType::bf16) {
    simt::launch<flex_kernel<Bf16>>(launch, arguments);
  } else {
    simt::launch<flex_kernel<Fp16>>(launch, arguments);
  }
}

}  // namespace attnparity::kernels::ATTNPARITY_SIMT_TARGET
