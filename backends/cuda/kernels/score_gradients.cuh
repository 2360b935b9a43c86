#pragma once

// The backward pass of the softmax on one tile of flash and flex: from q.k and dP to P and dS.

#include "backends/cuda/kernels/tile_mask.cuh"

namespace attnparity::kernels::ATTNPARITY_SIMT_TARGET {

/// A tile of the backward pass is square, and a lane holds this many of its values.
inline constexpr int lane_pairs = block_rows / 2;
using Fragment = float[lane_pairs];

/// What a tile's rows are. Its columns are the other.
enum class Rows { queries, keys };

/// The pairs of query and key that a lane's values of one tile stand for.
template <Rows Side>
class Pairs {
 public:
  __device__ Pairs(const Row& block, const KeyTile& tile)
      : upper_(row_of_lane(block, 0)), first_column_(tile.first_key + first_column_of_lane()) {}

  __device__ __forceinline__ Row query(int i) const {
    return {upper_.b, upper_.h, Side == Rows::queries ? row(i) : column(i)};
  }
  __device__ __forceinline__ Index key(int i) const { return Side == Rows::queries ? column(i) : row(i); }

  /// From [batch, q_heads, q_len]. A pair past q_len, which is hidden, gets the last query's value.
  __device__ __forceinline__ void gather(const Attention& attention, const float* per_query, Fragment& values) const {
    const float* head = per_query + output_row(attention, {upper_.b, upper_.h, 0});
#pragma unroll
    for (int i = 0; i < lane_pairs; ++i)
      values[i] = head[query(i).query < attention.q_len ? query(i).query : attention.q_len - 1];
  }

 private:
  __device__ Index row(int i) const { return upper_.query + 8 * fragment_half(i); }
  __device__ Index column(int i) const { return first_column_ + fragment_column(i); }

  Row upper_;
  Index first_column_;
};

/// Applies the score terms to the visible pairs' scaled scores, and the softcap's derivative to their `gradients`.
template <Rows Side>
__device__ __forceinline__ void modify_scores(const Attention& attention, const Pairs<Side>& pairs,
                                              const Visibility<block_rows>& visible, Fragment& scores,
                                              Fragment& gradients) {
  // As in scale_and_modify, the loop is not unrolled, and so works on arrays of its own in local memory.
  Fragment modified;
  Fragment slopes;
  std::uint32_t is_visible = 0;
#pragma unroll
  for (int i = 0; i < lane_pairs; ++i) {
    modified[i] = scores[i];
    slopes[i] = 1;
    is_visible |= std::uint32_t{visible[i]} << i;
  }
#pragma unroll 1
  for (int i = 0; i < lane_pairs; ++i) {
    if (((is_visible >> i) & 1) == 0) continue;
    if (attention.softcap != 0) slopes[i] = tanh_slope(attention, modified[i]);
    modified[i] = apply_score_terms(attention, pairs.query(i), pairs.key(i), modified[i]);
  }
#pragma unroll
  for (int i = 0; i < lane_pairs; ++i) {
    scores[i] = modified[i];
    gradients[i] *= slopes[i];
  }
}

/// P = exp2(fma(score, to_log2, -(lse * log2(e)))). The LSE's rounding error stays in the exponent. Where that alone
/// would make a weight above 2, which takes logits in the millions, the weight is 2 and cannot overflow.
__device__ __forceinline__ void rebuild_weights(Fragment& scores, float to_log2, const Fragment& lse) {
#pragma unroll
  for (int i = 0; i < lane_pairs; ++i) {
    const float exponent = fmaf(scores[i], to_log2, -(shift_for(lse[i]) * simt::log2e));
    scores[i] = simt::exp2(exponent > 1 ? 1 : exponent);
  }
}

/// Turns the products q.k into P, by the forward pass's steps, and dP into dS = P (dP - delta), times the softcap's
/// derivative but without the scale. A hidden pair gets 0 in both, whatever it held.
template <Rows Side>
__device__ __forceinline__ void differentiate_softmax(const FusedBackwardArguments& arguments, const Pairs<Side>& pairs,
                                                      const Visibility<block_rows>& visible, Fragment& p,
                                                      Fragment& ds) {
  const Attention& attention = arguments.attention;
  Fragment per_query;
  pairs.gather(attention, arguments.delta, per_query);
#pragma unroll
  for (int i = 0; i < lane_pairs; ++i) ds[i] -= per_query[i];

  float to_log2 = attention.scale_log2e;
  if (arguments.steps == ScoreSteps::flex || !can_defer_scale(attention)) {
#pragma unroll
    for (float& score : p) score *= attention.scale;
    if (has_score_terms(attention)) modify_scores(attention, pairs, visible, p, ds);
    to_log2 = simt::log2e;
  }
  if (arguments.steps == ScoreSteps::flex) {
#pragma unroll
    for (float& score : p) score *= simt::log2e;
    to_log2 = 1;
  }
  pairs.gather(attention, arguments.lse, per_query);
  rebuild_weights(p, to_log2, per_query);

#pragma unroll
  for (int i = 0; i < lane_pairs; ++i) {
    ds[i] = visible[i] ? p[i] * ds[i] : 0;
    p[i] = visible[i] ? p[i] : 0;
  }
}

}  // namespace attnparity::kernels::ATTNPARITY_SIMT_TARGET
