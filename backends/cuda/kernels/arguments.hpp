#pragma once

// What the kernels are given. Every pointer is to the memory of the place where they run.

#include <cstdint>

#include "framework/base/core/index.hpp"
#include "framework/base/numeric/dtype.hpp"
#include "framework/call/mask/block_mask.hpp"

namespace attnparity::kernels {

/// A tensor [batch, head, row, column] of aligned elements. Strides count elements, and may be zero or negative.
struct View {
  const void* data = nullptr;
  DType dtype = DType::fp32;
  Index batch_stride = 0;
  Index head_stride = 0;
  Index row_stride = 0;
  Index column_stride = 0;
};

/// One attention call, without its mask.
struct Attention {
  Index batch;
  Index q_heads;
  Index heads_per_kv_head;
  Index q_len;
  Index kv_len;
  Index head_dim;
  Index value_dim;
  View q;
  View k;
  View v;
  float scale;
  float softcap;              ///< 0 if there is none.
  View bias;                  ///< Its data is null if there is none; so are the next two.
  const float* alibi_slopes;  ///< [batch, q_heads].
  const float* sinks;         ///< [q_heads].
  float scale_log2e;          ///< scale x log2(e), rounded once.
  void* out;                  ///< [batch, q_heads, q_len, value_dim], contiguous, in q's dtype.
  float* lse;                 ///< [batch, q_heads, q_len], contiguous.
};

/// The arrays of a BlockMask. A stride counts rows of tiles, and is 0 along an axis where the mask does not vary.
struct BlockMaskView {
  const std::int64_t* row_begin;
  const BlockMask::Block* blocks;
  const TileBits* bitmaps;
  Index batch_stride;
  Index head_stride;
};

/// flash and flex hold a row of the output in registers, and tiles of Q, K and V in 99 KiB of shared memory.
inline constexpr Index most_fused_dim = 256;

struct FusedArguments {
  Attention attention;
  BlockMaskView mask;
  /// Both kernels take 64 keys a tile, last to first, with FlashAttention-2's arithmetic.
  bool aligned;
};

/// The math kernel works through this many heads and rows at a time, so that its scores fit a bounded buffer.
struct Chunk {
  Index heads;
  Index rows;
};

struct MathArguments {
  Attention attention;
  View mask;  ///< Boolean.
  /// Scores after each step, and the normalised weights, are rounded to this type: fp32 for math, q's for eager.
  DType working_type;
  Chunk chunk;
  float* scores;  ///< [chunk.heads, chunk.rows, kv_len].
};

/// What every backward pass reads and writes. The gradients are contiguous, in the shapes and dtype of q, k and v.
struct Backward {
  View dout;
  void* dq;
  void* dk;
  void* dv;
};

/// Whose steps lead from q.k to a weight.
enum class ScoreSteps { flash, flex };

struct FusedBackwardArguments {
  Attention attention;
  Backward backward;
  BlockMaskView mask;
  BlockMaskView transposed_mask;  ///< Its rows are keys, and its columns queries.
  ScoreSteps steps;               ///< Those of the forward pass that gave the next two.
  View out;
  const float* lse;  ///< [batch, q_heads, q_len], contiguous.
  float* delta;      ///< Room for as much.
};

/// Room for a gradient of one KV head in fp32, twice.
struct GroupSum {
  float* head;   ///< What the current query head gives.
  float* group;  ///< What the heads before it gave.
};

struct MathBackwardArguments {
  MathArguments forward;  ///< Its chunk has one head.
  Backward backward;
  float* weights;  ///< Room for as much as forward.scores; so is the next.
  float* dweights;
  GroupSum dk;
  GroupSum dv;
};

// Each .cu file is compiled twice, and defines its entry point in both of these namespaces.

namespace host {
void run_flash(const FusedArguments& arguments);
void run_flex(const FusedArguments& arguments);
void run_math(const MathArguments& arguments);
void run_fused_backward(const FusedBackwardArguments& arguments);
void run_math_backward(const MathBackwardArguments& arguments);
}  // namespace host

namespace device {
void run_flash(const FusedArguments& arguments);
void run_flex(const FusedArguments& arguments);
void run_math(const MathArguments& arguments);
void run_fused_backward(const FusedBackwardArguments& arguments);
void run_math_backward(const MathBackwardArguments& arguments);
}  // namespace device

}  // namespace attnparity::kernels
