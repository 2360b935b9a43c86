// The gradients of the math kernel, as autograd computes them, for one head and one chunk of rows at a time.
//
//   P [rows, Lk] as in the forward pass;   dP = dout v';   dS = P (dP - sum P dP), taken back to q.k
//   dq [rows, D] = dS k;   dk [Lk, D] += dS' q;   dv [Lk, Dv] += P' dout

#include <algorithm>

#include "backends/cuda/kernels/dense_softmax.cuh"
#include "backends/cuda/kernels/product.cuh"

namespace attnparity::kernels::ATTNPARITY_SIMT_TARGET {

inline constexpr int group_sum_threads = 64;
inline constexpr int group_sum_block_elems = 64 * group_sum_threads;

/// From the gradient of a score to that of its q.k, with a rounding to the working type after each step.
__device__ __forceinline__ float back_to_product(const MathArguments& arguments, float product, float dscore) {
  const float softcap = arguments.attention.softcap;
  const DType working_type = arguments.working_type;
  float gradient = rounded(dscore, working_type);
  if (softcap != 0) {
    const float slope = tanh_slope(arguments.attention, scaled_score(arguments, product), working_type);
    gradient = rounded(gradient * softcap, working_type);
    gradient = rounded(gradient * slope, working_type);
    gradient = rounded(gradient / softcap, working_type);
  }
  return rounded(gradient * arguments.attention.scale, working_type);
}

/// Writes P, and turns dP into the gradient of q.k. That takes P before it is rounded. A hidden pair gets 0 in both.
__global__ void __launch_bounds__(softmax_threads)
    softmax_backward_kernel(const MathBackwardArguments arguments, const ChunkPlace chunk) {
  const MathArguments& forward = arguments.forward;
  const RowShare share = share_of_lane(forward, chunk);
  const float* products = forward.scores + share.offset;
  float* weights = arguments.weights + share.offset;
  float* dweights = arguments.dweights + share.offset;
  softmax(forward, share, products, weights, DType::fp32);

  float delta = 0;
  for (Index key = share.first_key; key < share.keys; key += softmax_lanes_per_row) {
    if (!share.sees(key)) continue;
    dweights[key] = rounded(dweights[key], forward.working_type);
    delta = fmaf(weights[key], dweights[key], delta);
  }
  delta = sum_across<softmax_lanes_per_row>(delta);

  for (Index key = share.first_key; key < share.keys; key += softmax_lanes_per_row) {
    const bool visible = share.sees(key);
    dweights[key] = visible ? back_to_product(forward, products[key], weights[key] * (dweights[key] - delta)) : 0;
    weights[key] = visible ? rounded(weights[key], forward.working_type) : 0;
  }
}

/// One query head's part in a gradient of its KV head.
struct GroupStep {
  GroupSum sum;
  Index elems;
  bool is_first;
  DType working_type;
  void* out;
  DType out_dtype;
  Index out_origin;
};

/// Rounds the head's part to the working type, as autograd does behind repeated KV heads, and stores the sum so far.
__global__ void __launch_bounds__(group_sum_threads) group_sum_kernel(const GroupStep step) {
  const Index first = Index{blockIdx.x} * group_sum_block_elems;
  for (Index i = first + threadIdx.x; i < first + group_sum_block_elems && i < step.elems; i += group_sum_threads) {
    const float sum = (step.is_first ? 0 : step.sum.group[i]) + rounded(step.sum.head[i], step.working_type);
    step.sum.group[i] = sum;
    store(step.out, step.out_dtype, step.out_origin + i, sum);
  }
}

inline void run_chunk(const MathBackwardArguments& arguments, const ChunkPlace& chunk) {
  const Attention& attention = arguments.forward.attention;
  const Row& first = chunk.first;
  const Index queries = chunk.size.rows;
  const Index keys = attention.kv_len;
  const Index dim = attention.head_dim;
  const Index kv_head = first.h / attention.heads_per_kv_head;
  const View& dout_view = arguments.backward.dout;
  const Factor q{attention.q, queries, offset_in(attention.q, first.b, first.h, first.query)};
  const Factor dout{dout_view, queries, offset_in(dout_view, first.b, first.h, first.query)};
  const Factor k{attention.k, keys, offset_in(attention.k, first.b, kv_head, 0)};
  const Factor v{attention.v, keys, offset_in(attention.v, first.b, kv_head, 0)};
  const Factor p{{arguments.weights, DType::fp32, 0, 0, keys, 1}, queries};
  const Factor ds{{arguments.dweights, DType::fp32, 0, 0, keys, 1}, queries};
  const auto add_to_head = [&](const GroupSum& sum, const Factor& a, const Factor& b) {
    launch_product({.a = a, .b = b, .depth = queries, .out = sum.head, .adds_to_out = first.query > 0});
  };

  launch_product({.a = q, .b = k, .depth = dim, .out = arguments.forward.scores});
  launch_product({.a = dout, .b = v, .depth = attention.value_dim, .out = arguments.dweights});
  simt::launch<softmax_backward_kernel>(softmax_launch(chunk.size), arguments, chunk);
  launch_product({.a = ds,
                  .b = transposed(k, dim),
                  .depth = keys,
                  .out = arguments.backward.dq,
                  .out_dtype = attention.q.dtype,
                  .out_origin = output_row(attention, first) * dim});
  add_to_head(arguments.dk, transposed(ds, keys), transposed(q, dim));
  add_to_head(arguments.dv, transposed(p, keys), transposed(dout, attention.value_dim));
}

inline void run_head(const MathBackwardArguments& arguments, Index b, Index h) {
  const Attention& attention = arguments.forward.attention;
  const Index most_rows = arguments.forward.chunk.rows;
  for (Index query = 0; query < attention.q_len; query += most_rows) {
    run_chunk(arguments, {{b, h, query}, {1, std::min(most_rows, attention.q_len - query)}});
  }
  const auto add_to_group = [&](const GroupSum& sum, Index dim, void* out) {
    const Index elems = attention.kv_len * dim;
    const GroupStep step{.sum = sum,
                         .elems = elems,
                         .is_first = h % attention.heads_per_kv_head == 0,
                         .working_type = arguments.forward.working_type,
                         .out = out,
                         .out_dtype = attention.q.dtype,
                         .out_origin = (b * attention.q_heads + h) / attention.heads_per_kv_head * elems};
    simt::launch<group_sum_kernel>({.blocks = {ceil_div(elems, group_sum_block_elems)}, .threads = {group_sum_threads}},
                                   step);
  };
  add_to_group(arguments.dk, attention.head_dim, arguments.backward.dk);
  add_to_group(arguments.dv, attention.value_dim, arguments.backward.dv);
}

void run_math_backward(const MathBackwardArguments& arguments) {
  const Attention& attention = arguments.forward.attention;
  for (Index b = 0; b < attention.batch; ++b) {
    for (Index h = 0; h < attention.q_heads; ++h) run_head(arguments, b, h);
  }
}

}  // namespace attnparity::kernels::ATTNPARITY_SIMT_TARGET
