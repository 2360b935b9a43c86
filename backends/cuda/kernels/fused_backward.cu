// The gradients of flash and flex, with FlashAttention-2's roundings, in three launches and with no atomics.
//
//   delta = rowsum(dout out);   P = exp(S - lse);   dP = dout v';   dS = P (dP - delta)
//   dq = scale T(dS) k;   dk = scale T(dS)' q;   dv = T(P)' dout
//
// A block owns 64 rows of a gradient, and walks from last to first over the tiles that its block mask lists. For dk
// and dv its rows are keys, so it computes the transposes of P and dS, to the same bits.

#include <algorithm>

#include "backends/cuda/kernels/score_gradients.cuh"

namespace attnparity::kernels::ATTNPARITY_SIMT_TARGET {

inline constexpr int delta_lanes_per_row = 8;
inline constexpr int delta_block_rows = block_threads / delta_lanes_per_row;

/// A warp's 16 rows of a gradient.
using Accumulator = float[most_panels][panel_columns / 2];

/// From the output as it was stored.
__global__ void __launch_bounds__(block_threads) delta_kernel(const FusedBackwardArguments arguments) {
  const Attention& attention = arguments.attention;
  const View& dout = arguments.backward.dout;
  const View& out = arguments.out;
  const Index index = Index{blockIdx.x} * delta_block_rows + threadIdx.x / delta_lanes_per_row;
  const Index head = index / attention.q_len;
  const Row row{head / attention.q_heads, head % attention.q_heads, index % attention.q_len};
  const Index columns = row.b < attention.batch ? attention.value_dim : 0;  // Every lane takes part in the shuffles.
  const Index first_column = threadIdx.x % delta_lanes_per_row;
  float sum = 0;
  for (Index column = first_column; column < columns; column += delta_lanes_per_row) {
    sum = fmaf(load(dout, offset_in(dout, row.b, row.h, row.query, column)),
               load(out, offset_in(out, row.b, row.h, row.query, column)), sum);
  }
  sum = sum_across<delta_lanes_per_row>(sum);
  if (columns > 0 && first_column == 0) arguments.delta[index] = sum;
}

/// A block keeps two tiles of its own rows. The two of the other side take turns in a third place, so that head dim
/// 256 needs no more shared memory than in the forward pass.
__host__ __device__ constexpr TileShape kept_shape(Index dim) {
  return {block_rows, static_cast<int>(round_up(dim, mma_side))};
}

__host__ __device__ constexpr TileShape passing_shape(Index dim) {
  return {block_rows, static_cast<int>(round_up(dim, panel_columns))};
}

inline simt::Launch backward_launch(const Attention& attention) {
  const int elems = kept_shape(attention.head_dim).elems() + kept_shape(attention.value_dim).elems() +
                    passing_shape(std::max(attention.head_dim, attention.value_dim)).elems();
  return {.blocks = {attention.batch * attention.q_heads * ceil_div(attention.q_len, block_rows)},
          .threads = {block_threads},
          .shared_bytes = elems * sizeof(std::uint16_t)};
}

/// Called by the whole block. Afterwards this tile, and every load started before it, has arrived.
__device__ __forceinline__ void take_turn(const SharedTile& passing, Index first_row) {
  __syncthreads();  // Every warp is done with the tile that was in its place.
  passing.start_load(first_row);
  simt::cp_async_wait<0>();
  __syncthreads();
}

/// The sizes of the call with keys in the place of queries, which is how the blocks of dk and dv see it.
__host__ __device__ constexpr Attention with_keys_as_rows(const Attention& attention) {
  Attention sizes = attention;
  sizes.q_heads = attention.q_heads / attention.heads_per_kv_head;
  sizes.q_len = attention.kv_len;
  sizes.kv_len = attention.q_len;
  return sizes;
}

/// Rounds `factor` times the lane's share of the block's rows to T.
template <class T>
__device__ __forceinline__ void store_rows(const Attention& sizes, const Row& block, const Accumulator& sums,
                                           float factor, void* gradient, int dim) {
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    const Row row = row_of_lane(block, half);
    if (row.query >= sizes.q_len) continue;
    T* stored = static_cast<T*>(gradient) + output_row(sizes, row) * dim;
#pragma unroll
    for (int panel = 0; panel < most_panels; ++panel) {
      if (panel * panel_columns >= dim) continue;
#pragma unroll
      for (int i = 0; i < panel_columns / 2; ++i) {
        const int column = panel * panel_columns + first_column_of_lane() + fragment_column(i);
        if (fragment_half(i) == half && column < dim) stored[column] = simt::narrow<T>(sums[panel][i] * factor);
      }
    }
  }
}

template <class T>
__global__ void __launch_bounds__(block_threads) dq_kernel(const FusedBackwardArguments arguments) {
  const Attention& attention = arguments.attention;
  const Index dim = attention.head_dim;
  const Index value_dim = attention.value_dim;
  const Row block = first_row_of_block(attention);
  const Index kv_head = block.h / attention.heads_per_kv_head;
  const SharedTile q(simt::shared_memory<std::uint16_t>(), kept_shape(dim), attention.q, block.b, block.h,
                     attention.q_len, dim);
  const SharedTile dout(q.end(), kept_shape(value_dim), arguments.backward.dout, block.b, block.h, attention.q_len,
                        value_dim);
  const SharedTile k(dout.end(), passing_shape(dim), attention.k, block.b, kv_head, attention.kv_len, dim);
  const SharedTile v(dout.end(), passing_shape(value_dim), attention.v, block.b, kv_head, attention.kv_len, value_dim);
  q.start_load(block.query);
  dout.start_load(block.query);
  simt::cp_async_wait<0>();

  Accumulator dq = {};
  const KeyTiles<block_rows> tiles(arguments.mask, block, attention.kv_len);
  for (int index = tiles.count() - 1; index >= 0; --index) {
    const KeyTile tile = tiles[index];
    const Visibility<block_rows> visible(attention, block, tile);
    const bool warp_has_work = visible.any_in_warp();
    Fragment p = {};
    Fragment ds = {};
    take_turn(v, tile.first_key);
    if (warp_has_work) multiply_keys<T>(dout, v, ds);
    take_turn(k, tile.first_key);
    if (!warp_has_work) continue;
    multiply_keys<T>(q, k, p);
    differentiate_softmax(arguments, Pairs<Rows::queries>(block, tile), visible, p, ds);
    multiply_values<T>(ds, k, dq);
  }
  store_rows<T>(attention, block, dq, attention.scale, arguments.backward.dq, static_cast<int>(dim));
}

/// The query heads of a group add to the same accumulators, first to last. The two exceed a thread's
/// registers; without the bound of one block, the compiler would keep nearly all of both in local memory.
template <class T>
__global__ void __launch_bounds__(block_threads, 1) dk_dv_kernel(const FusedBackwardArguments arguments) {
  const Attention& attention = arguments.attention;
  const Index dim = attention.head_dim;
  const Index value_dim = attention.value_dim;
  const Attention sizes = with_keys_as_rows(attention);
  const Row block = first_row_of_block(sizes);
  const SharedTile k(simt::shared_memory<std::uint16_t>(), kept_shape(dim), attention.k, block.b, block.h,
                     attention.kv_len, dim);
  const SharedTile v(k.end(), kept_shape(value_dim), attention.v, block.b, block.h, attention.kv_len, value_dim);
  k.start_load(block.query);
  v.start_load(block.query);
  simt::cp_async_wait<0>();

  Accumulator dk = {};
  Accumulator dv = {};
  for (Index member = 0; member < attention.heads_per_kv_head; ++member) {
    const Row head{block.b, block.h * attention.heads_per_kv_head + member, block.query};
    const SharedTile q(v.end(), passing_shape(dim), attention.q, head.b, head.h, attention.q_len, dim);
    const SharedTile dout(v.end(), passing_shape(value_dim), arguments.backward.dout, head.b, head.h, attention.q_len,
                          value_dim);
    const KeyTiles<block_rows> tiles(arguments.transposed_mask, head, attention.q_len);
    for (int index = tiles.count() - 1; index >= 0; --index) {
      const KeyTile tile = tiles[index];
      const Index first_query = tile.first_key;
      const Visibility<block_rows> visible(sizes, head, tile);
      const bool warp_has_work = visible.any_in_warp();
      Fragment p = {};
      Fragment ds = {};
      take_turn(dout, first_query);
      if (warp_has_work) multiply_keys<T>(v, dout, ds);
      take_turn(q, first_query);
      if (warp_has_work) {
        multiply_keys<T>(k, q, p);
        differentiate_softmax(arguments, Pairs<Rows::keys>(head, tile), visible, p, ds);
        multiply_values<T>(ds, q, dk);
      }
      take_turn(dout, first_query);
      if (warp_has_work) multiply_values<T>(p, dout, dv);
    }
  }
  store_rows<T>(sizes, block, dk, attention.scale, arguments.backward.dk, static_cast<int>(dim));
  store_rows<T>(sizes, block, dv, 1, arguments.backward.dv, static_cast<int>(value_dim));
}

template <class T>
void launch_gradients(const FusedBackwardArguments& arguments) {
  simt::launch<dq_kernel<T>>(backward_launch(arguments.attention), arguments);
  simt::launch<dk_dv_kernel<T>>(backward_launch(with_keys_as_rows(arguments.attention)), arguments);
}

void run_fused_backward(const FusedBackwardArguments& arguments) {
  const Attention& attention = arguments.attention;
  const Index rows = attention.batch * attention.q_heads * attention.q_len;
  simt::launch<delta_kernel>({.blocks = {ceil_div(rows, delta_block_rows)}, .threads = {block_threads}}, arguments);
  if (attention.q.dtype == DType::bf16) {
    launch_gradients<Bf16>(arguments);
  } else {
    launch_gradients<Fp16>(arguments);
  }
}

}  // namespace attnparity::kernels::ATTNPARITY_SIMT_TARGET
