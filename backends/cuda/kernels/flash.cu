// Attention with FlashAttention-2's tile order and roundings.
//
//   q [B, Hq, Lq, D], k [B, Hkv, Lk, D], v [B, Hkv, Lk, Dv]  ->  out [B, Hq, Lq, Dv], lse [B, Hq, Lq]
//
// Key tiles run from last to first. V loads while the scores are computed, and the next K while they are applied.

#include "backends/cuda/kernels/online_softmax.cuh"
#include "backends/cuda/kernels/tile_mask.cuh"

namespace attnparity::kernels::ATTNPARITY_SIMT_TARGET {

template <class T, int Keys, int Panels>
__global__ void __launch_bounds__(block_threads) flash_kernel(const FusedArguments arguments) {
  const Attention& attention = arguments.attention;
  const Row block = first_row_of_block(attention);
  const SharedTiles shared(attention, block, TileShapes(attention, Keys));
  const KeyTiles<Keys> tiles(arguments.mask, block, attention.kv_len);
  const bool defer_scale = can_defer_scale(attention);
  OnlineSoftmax<T, Panels> softmax(attention, defer_scale ? attention.scale_log2e : simt::log2e);

  if (tiles.count() > 0) {
    shared.q.start_load(block.query);
    shared.k.start_load(tiles[tiles.count() - 1].first_key);
  }
  for (int index = tiles.count() - 1; index >= 0; --index) {
    const KeyTile tile = tiles[index];
    const Visibility<Keys> visible(attention, block, tile);
    const bool warp_has_work = visible.any_in_warp();

    simt::cp_async_wait<0>();
    __syncthreads();  // K has arrived, and every warp is done with the previous V.
    shared.v.start_load(tile.first_key);
    float scores[Keys / 2] = {};
    if (warp_has_work) multiply_keys<T>(shared.q, shared.k, scores);

    simt::cp_async_wait<0>();
    __syncthreads();  // V has arrived, and every warp is done with K.
    if (index > 0) shared.k.start_load(tiles[index - 1].first_key);
    if (!warp_has_work) continue;

    if (!defer_scale) scale_and_modify(attention, block, tile, visible, scores);
    apply_mask(visible, scores);
    softmax.add_tile(scores, shared.v);
  }
  softmax.finish(attention, block, Normalisation::times_reciprocal);
}

template <class T>
void launch_flash(const FusedArguments& arguments) {
  const Attention& attention = arguments.attention;
  if (attention.head_dim <= 64 && attention.value_dim <= panel_columns && !arguments.aligned) {
    simt::launch<flash_kernel<T, 128, 1>>(fused_launch(attention, 128), arguments);
  } else {
    simt::launch<flash_kernel<T, 64, most_panels>>(fused_launch(attention, 64), arguments);
  }
}

void run_flash(const FusedArguments& arguments) {
  if (arguments.attention.q.dtype == DType::bf16) {
    launch_flash<Bf16>(arguments);
  } else {
    launch_flash<Fp16>(arguments);
  }
}

}  // namespace attnparity::kernels::ATTNPARITY_SIMT_TARGET
