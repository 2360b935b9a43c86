// Attention as the formula reads, in fp32 with a dense mask: three launches for each chunk of heads and rows.
//
//   scores [heads, rows, Lk] = q k';   scores = softmax(terms(scores)), in place;   out [heads, rows, Dv] = scores v

#include <algorithm>
#include <utility>

#include "backends/cuda/kernels/scores.cuh"

namespace attnparity::kernels::ATTNPARITY_SIMT_TARGET {

// A block of the product computes a square tile, and each of its threads a square patch of that.
inline constexpr int tile_side = 64;
inline constexpr int tile_depth = 32;
inline constexpr int patch_side = 8;
inline constexpr int patches_per_side = tile_side / patch_side;
static_assert(patches_per_side * patches_per_side == tile_side, "each thread stages one row of each factor");

inline constexpr int softmax_threads = 128;
inline constexpr int softmax_lanes_per_row = 8;
inline constexpr int softmax_block_rows = softmax_threads / softmax_lanes_per_row;

/// One matrix [rows, depth] for each head of a chunk.
struct Factor {
  View view;
  Index rows;
  Index origin = 0;  ///< The offset of the chunk's first row in head 0.
  Index first_head = 0;
  Index heads_per_matrix = 1;
};

/// out = a b', for each head. A matrix of `out` is contiguous, [a.rows, b.rows].
struct Product {
  Factor a;
  Factor b;
  Index depth;
  void* out;
  DType out_dtype;
  Index out_origin;
  Index out_head_stride;
};

/// `size.rows` queries of each of `size.heads` heads of one batch entry, from `first` on.
struct ChunkPlace {
  Row first;
  Chunk size;
};

__device__ __forceinline__ void store(void* data, DType dtype, Index offset, float x) {
  if (dtype == DType::fp32) {
    static_cast<float*>(data)[offset] = x;
  } else if (dtype == DType::bf16) {
    static_cast<Bf16*>(data)[offset] = simt::narrow<Bf16>(x);
  } else {
    static_cast<Fp16*>(data)[offset] = simt::narrow<Fp16>(x);
  }
}

/// Copies `depth` values of this thread's row to staged[depth][tile_side]. A row past the matrix is 0.
__device__ __forceinline__ void stage(float* staged, const Factor& factor, Index head, Index first_row,
                                      Index first_column, int depth) {
  const View view = factor.view;
  const Index row = first_row + threadIdx.x;
  float* own = staged + threadIdx.x;
  const bool inside = row < factor.rows;
  const Index first =
      factor.origin + offset_in(view, 0, (factor.first_head + head) / factor.heads_per_matrix, row, first_column);
  for (int d = 0; d < depth; ++d) own[d * tile_side] = inside ? load(view, first + d * view.column_stride) : 0;
}

/// Each staged run is summed apart, so that rounding errors grow with the number of runs and not of terms.
__device__ __forceinline__ void add_products(const float* a, const float* b, int depth,
                                             float (&patch)[patch_side][patch_side]) {
  float run[patch_side][patch_side] = {};
  for (int d = 0; d < depth; ++d) {
#pragma unroll
    for (int i = 0; i < patch_side; ++i) {
#pragma unroll
      for (int j = 0; j < patch_side; ++j) run[i][j] = fmaf(a[d * tile_side + i], b[d * tile_side + j], run[i][j]);
    }
  }
#pragma unroll
  for (int i = 0; i < patch_side; ++i) {
#pragma unroll
    for (int j = 0; j < patch_side; ++j) patch[i][j] += run[i][j];
  }
}

__global__ void __launch_bounds__(tile_side) product_kernel(const Product product) {
  const Index tile_rows = ceil_div(product.a.rows, tile_side);
  const Index tile_columns = ceil_div(product.b.rows, tile_side);
  const Index head = blockIdx.x / tile_columns / tile_rows;
  const Index first_row = blockIdx.x / tile_columns % tile_rows * tile_side;
  const Index first_column = blockIdx.x % tile_columns * tile_side;
  const int patch_row = static_cast<int>(threadIdx.x) / patches_per_side * patch_side;
  const int patch_column = static_cast<int>(threadIdx.x) % patches_per_side * patch_side;
  const Index rows_left = product.a.rows - first_row - patch_row;
  const Index columns_left = product.b.rows - first_column - patch_column;

  float* a = simt::shared_memory<float>();
  float* b = a + tile_depth * tile_side;
  float patch[patch_side][patch_side] = {};
  for (Index done = 0; done < product.depth; done += tile_depth) {
    const int depth = product.depth - done < tile_depth ? static_cast<int>(product.depth - done) : tile_depth;
    if (done > 0) __syncthreads();  // Every thread is done with the previous run.
    stage(a, product.a, head, first_row, done, depth);
    stage(b, product.b, head, first_column, done, depth);
    __syncthreads();
    if (rows_left > 0 && columns_left > 0) add_products(a + patch_row, b + patch_column, depth, patch);
  }

  const Index corner = product.out_origin + head * product.out_head_stride + (first_row + patch_row) * product.b.rows +
                       first_column + patch_column;
#pragma unroll
  for (int i = 0; i < patch_side; ++i) {
#pragma unroll
    for (int j = 0; j < patch_side; ++j) {
      if (i >= rows_left || j >= columns_left) continue;
      store(product.out, product.out_dtype, corner + i * product.b.rows + j, patch[i][j]);
    }
  }
}

/// Turns each row of products into normalised weights, and writes its LSE. A row with no visible key gets weights of 0.
__global__ void __launch_bounds__(softmax_threads)
    softmax_kernel(const MathArguments arguments, const ChunkPlace chunk) {
  const Attention& attention = arguments.attention;
  const DType working_type = arguments.working_type;
  const Index slot = Index{blockIdx.x} * softmax_block_rows + threadIdx.x / softmax_lanes_per_row;
  const Index first_key = threadIdx.x % softmax_lanes_per_row;
  // Lanes past the chunk must still take part in the shuffles: they get its first row, with no keys.
  const bool inside = slot < chunk.size.heads * chunk.size.rows;
  const Index index = inside ? slot : 0;
  const Index keys = inside ? attention.kv_len : 0;
  const Row row{chunk.first.b, chunk.first.h + index / chunk.size.rows, chunk.first.query + index % chunk.size.rows};
  float* scores = arguments.scores + index * attention.kv_len;
  const auto* visible =
      static_cast<const std::uint8_t*>(arguments.mask.data) + offset_in(arguments.mask, row.b, row.h, row.query);

  const float sink = attention.sinks != nullptr ? attention.sinks[row.h] : -infinity;
  float max = sink;
  for (Index key = first_key; key < keys; key += softmax_lanes_per_row) {
    float score = -infinity;
    if (visible[key * arguments.mask.column_stride] != 0) {
      score = rounded(rounded(scores[key], working_type) * attention.scale, working_type);
      score = apply_score_terms(attention, row, key, score, working_type);
    }
    scores[key] = score;
    max = larger(max, score);
  }
  const float shift = shift_for(max_across<softmax_lanes_per_row>(max));

  float sum = 0;
  for (Index key = first_key; key < keys; key += softmax_lanes_per_row) {
    scores[key] = scores[key] == -infinity ? 0 : simt::exp(scores[key] - shift);
    sum += scores[key];
  }
  sum = sum_across<softmax_lanes_per_row>(sum) + simt::exp(sink - shift);

  const float divisor = sum == 0 ? 1 : sum;
  for (Index key = first_key; key < keys; key += softmax_lanes_per_row) {
    scores[key] = rounded(scores[key] / divisor, working_type);
  }
  if (inside && first_key == 0) attention.lse[output_row(attention, row)] = fmaf(simt::log2(sum), simt::ln2, shift);
}

inline void launch_product(const Product& product, Index heads) {
  const Index tiles = ceil_div(product.a.rows, tile_side) * ceil_div(product.b.rows, tile_side);
  simt::launch<product_kernel>(
      {.blocks = {heads * tiles}, .threads = {tile_side}, .shared_bytes = sizeof(float) * 2 * tile_depth * tile_side},
      product);
}

inline void run_chunk(const MathArguments& arguments, const ChunkPlace& chunk) {
  const Attention& attention = arguments.attention;
  const Row& first = chunk.first;
  const Index head_scores = chunk.size.rows * attention.kv_len;
  View v_transposed = attention.v;
  std::swap(v_transposed.row_stride, v_transposed.column_stride);
  const auto kv_factor = [&](const View& view, Index rows) {
    return Factor{view, rows, offset_in(view, first.b, 0, 0), first.h, attention.heads_per_kv_head};
  };

  launch_product({.a = {attention.q, chunk.size.rows, offset_in(attention.q, first.b, first.h, first.query)},
                  .b = kv_factor(attention.k, attention.kv_len),
                  .depth = attention.head_dim,
                  .out = arguments.scores,
                  .out_dtype = DType::fp32,
                  .out_origin = 0,
                  .out_head_stride = head_scores},
                 chunk.size.heads);
  simt::launch<softmax_kernel>(
      {.blocks = {ceil_div(chunk.size.heads * chunk.size.rows, softmax_block_rows)}, .threads = {softmax_threads}},
      arguments, chunk);
  launch_product({.a = {{arguments.scores, DType::fp32, 0, head_scores, attention.kv_len, 1}, chunk.size.rows},
                  .b = kv_factor(v_transposed, attention.value_dim),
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
