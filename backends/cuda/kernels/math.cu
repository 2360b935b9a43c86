// Attention as the formula reads, in fp32 with a dense mask: three launches for each chunk of heads and rows.
//
//   scores [heads, rows, Lk] = q k';   scores = softmax(terms(scores)), in place;   out [heads, rows, Dv] = scores v

#include <algorithm>

#include "backends/cuda/kernels/dense_softmax.cuh"
#include "backends/cuda/kernels/product.cuh"

namespace attnparity::kernels::ATTNPARITY_SIMT_TARGET {

__global__ void __launch_bounds__(softmax_threads)
    softmax_kernel(const MathArguments arguments, const ChunkPlace chunk) {
  const RowShare share = share_of_lane(arguments, chunk);
  float* scores = arguments.scores + share.offset;
  const float lse = softmax(arguments, share, scores, scores, arguments.working_type);
  if (share.keys > 0 && share.first_key == 0) arguments.attention.lse[output_row(arguments.attention, share.row)] = lse;
}

inline void run_chunk(const MathArguments& arguments, const ChunkPlace& chunk) {
  const Attention& attention = arguments.attention;
  const Row& first = chunk.first;
  const Index head_scores = chunk.size.rows * attention.kv_len;
  const auto kv_factor = [&](const View& view) {
    return Factor{view, attention.kv_len, offset_in(view, first.b, 0, 0), first.h, attention.heads_per_kv_head};
  };

  launch_product({.a = {attention.q, chunk.size.rows, offset_in(attention.q, first.b, first.h, first.query)},
                  .b = kv_factor(attention.k),
                  .depth = attention.head_dim,
                  .out = arguments.scores,
                  .out_head_stride = head_scores},
                 chunk.size.heads);
  simt::launch<softmax_kernel>(softmax_launch(chunk.size), arguments, chunk);
  launch_product({.a = {{arguments.scores, DType::fp32, 0, head_scores, attention.kv_len, 1}, chunk.size.rows},
                  .b = transposed(kv_factor(attention.v), attention.value_dim),
                  .depth = attention.kv_len,
                  .out = attention.out,
                  .out_dtype = attention.q.dtype,
                  .out_origin = output_row(attention, first) * attention.value_dim,
                  .out_head_stride = attention.q_len * attention.value_dim},
                 chunk.size.heads);
}

void run_math(const MathArguments& arguments) {
  const Attention& attention = arguments.attention;
  const Chunk& most = arguments.chunk;
  for (Index b = 0; b < attention.batch; ++b) {
    for (Index h = 0; h < attention.q_heads; h += most.heads) {
      for (Index query = 0; query < attention.q_len; query += most.rows) {
        const Chunk size{std::min(most.heads, attention.q_heads - h), std::min(most.rows, attention.q_len - query)};
        run_chunk(arguments, {{b, h, query}, size});
      }
    }
  }
}

}  // namespace attnparity::kernels::ATTNPARITY_SIMT_TARGET
