// out [rows of a, rows of b] = a b', in fp32, through tiles in shared memory.

#include "backends/cuda/kernels/product.cuh"

namespace attnparity::kernels::ATTNPARITY_SIMT_TARGET {

// A block of the product computes a square tile, and each of its threads a square patch of that.
inline constexpr int tile_side = 64;
inline constexpr int tile_depth = 32;
inline constexpr int patch_side = 8;
inline constexpr int patches_per_side = tile_side / patch_side;
static_assert(patches_per_side * patches_per_side == tile_side, "each thread stages one row of each factor");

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
      const Index offset = corner + i * product.b.rows + j;
      if (product.adds_to_out) patch[i][j] += static_cast<const float*>(product.out)[offset];
      store(product.out, product.out_dtype, offset, patch[i][j]);
    }
  }
}

void launch_product(const Product& product, Index heads) {
  const Index tiles = ceil_div(product.a.rows, tile_side) * ceil_div(product.b.rows, tile_side);
  simt::launch<product_kernel>(
      {.blocks = {heads * tiles}, .threads = {tile_side}, .shared_bytes = sizeof(float) * 2 * tile_depth * tile_side},
      product);
}

}  // namespace attnparity::kernels::ATTNPARITY_SIMT_TARGET
