#pragma once

// The softmax of the math kernel, over whole rows of scores in global memory.

#include "backends/cuda/kernels/scores.cuh"

namespace attnparity::kernels::ATTNPARITY_SIMT_TARGET {

inline constexpr int softmax_threads = 128;
inline constexpr int softmax_lanes_per_row = 8;
inline constexpr int softmax_block_rows = softmax_threads / softmax_lanes_per_row;

/// `size.rows` queries of each of `size.heads` heads of one batch entry, from `first` on.
struct ChunkPlace {
  Row first;
  Chunk size;
};

inline simt::Launch softmax_launch(const Chunk& size) {
  return {.blocks = {ceil_div(size.heads * size.rows, softmax_block_rows)}, .threads = {softmax_threads}};
}

/// A lane's share of one row of a chunk: every softmax_lanes_per_row-th key from `first_key` on.
struct RowShare {
  Row row;
  Index offset;  ///< Of the row, in a buffer of the chunk's scores.
  Index first_key;
  Index keys;  ///< Lanes past the chunk must still take part in the shuffles: they get its first row, with no keys.
  const std::uint8_t* mask;
  Index mask_stride;

  __device__ bool sees(Index key) const { return mask[key * mask_stride] != 0; }
};

__device__ __forceinline__ RowShare share_of_lane(const MathArguments& arguments, const ChunkPlace& chunk) {
  const Index slot = Index{blockIdx.x} * softmax_block_rows + threadIdx.x / softmax_lanes_per_row;
  const bool inside = slot < chunk.size.heads * chunk.size.rows;
  const Index index = inside ? slot : 0;
  const Row row{chunk.first.b, chunk.first.h + index / chunk.size.rows, chunk.first.query + index % chunk.size.rows};
  const View& mask = arguments.mask;
  return {.row = row,
          .offset = index * arguments.attention.kv_len,
          .first_key = threadIdx.x % softmax_lanes_per_row,
          .keys = inside ? arguments.attention.kv_len : 0,
          .mask = static_cast<const std::uint8_t*>(mask.data) + offset_in(mask, row.b, row.h, row.query),
          .mask_stride = mask.column_stride};
}

__device__ __forceinline__ float scaled_score(const MathArguments& arguments, float product) {
  return rounded(rounded(product, arguments.working_type) * arguments.attention.scale, arguments.working_type);
}

/// Turns a row of products into normalised weights of `weight_type`, which may take their place, and returns its LSE.
/// A row with no visible key gets weights of 0.
__device__ __forceinline__ float softmax(const MathArguments& arguments, const RowShare& share, const float* products,
                                         float* weights, DType weight_type) {
  const Attention& attention = arguments.attention;
  const float sink = attention.sinks != nullptr ? attention.sinks[share.row.h] : -infinity;
  float max = sink;
  for (Index key = share.first_key; key < share.keys; key += softmax_lanes_per_row) {
    float score = -infinity;
    if (share.sees(key)) {
      score =
          apply_score_terms(attention, share.row, key, scaled_score(arguments, products[key]), arguments.working_type);
    }
    weights[key] = score;
    max = larger(max, score);
  }
  const float shift = shift_for(max_across<softmax_lanes_per_row>(max));

  float sum = 0;
  for (Index key = share.first_key; key < share.keys; key += softmax_lanes_per_row) {
    weights[key] = weights[key] == -infinity ? 0 : simt::exp(weights[key] - shift);
    sum += weights[key];
  }
  sum = sum_across<softmax_lanes_per_row>(sum) + simt::exp(sink - shift);

  const float divisor = sum == 0 ? 1 : sum;
  for (Index key = share.first_key; key < share.keys; key += softmax_lanes_per_row) {
    weights[key] = rounded(weights[key] / divisor, weight_type);
  }
  return fmaf(simt::log2(sum), simt::ln2, shift);
}

}  // namespace attnparity::kernels::ATTNPARITY_SIMT_TARGET
