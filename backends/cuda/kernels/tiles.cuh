#pragma once

// The tiles of flash and flex: how they reach shared memory, and their products on tensor cores.
//
// A block has 4 warps and 64 queries of one head. A warp has 16 of them, and lane 4g + t holds rows g and g + 8 of
// whatever the warp computes, in the layout of mma's accumulator: of every 8 columns, 2t and 2t + 1 of both rows.

#include "backends/cuda/kernels/scores.cuh"

namespace attnparity::kernels::ATTNPARITY_SIMT_TARGET {

inline constexpr int block_threads = 128;
inline constexpr int block_rows = 64;
inline constexpr int mma_side = 16;
/// The output is computed in panels of this many columns, and those past value_dim are skipped.
inline constexpr int panel_columns = 64;
inline constexpr int most_panels = most_fused_dim / panel_columns;
/// 16 bytes: what one cp.async copies, and one row of a matrix for ldmatrix.
inline constexpr int chunk_elems = 8;

__device__ __forceinline__ int lane_index() { return static_cast<int>(threadIdx.x % simt::warp_size); }
__device__ __forceinline__ int first_row_of_warp() {
  return static_cast<int>(threadIdx.x / simt::warp_size) * mma_side;
}

/// Value i of a lane's fragment lies in its upper (0) or lower (1) row, this far to the right of its first column.
__device__ constexpr int fragment_half(int i) { return i / 2 % 2; }
__device__ constexpr int fragment_column(int i) { return i / 4 * 8 + i % 2; }
__device__ __forceinline__ int first_column_of_lane() { return lane_index() % 4 * 2; }

/// The block's first query.
__device__ __forceinline__ Row first_row_of_block(const Attention& attention) {
  const Index blocks_per_head = ceil_div(attention.q_len, block_rows);
  const Index head = blockIdx.x / blocks_per_head;
  return {head / attention.q_heads, head % attention.q_heads, blockIdx.x % blocks_per_head * block_rows};
}

/// May lie past q_len.
__device__ __forceinline__ Row row_of_lane(const Row& block, int half) {
  return {block.b, block.h, block.query + first_row_of_warp() + lane_index() / 4 + 8 * half};
}

/// A row-major tile in shared memory. One chunk of padding puts the 8 rows that ldmatrix reads in different banks.
struct TileShape {
  int rows;
  int columns;

  __host__ __device__ constexpr int pitch() const { return columns + chunk_elems; }
  __host__ __device__ constexpr int elems() const { return rows * pitch(); }
};

struct TileShapes {
  TileShape q;
  TileShape k;
  TileShape v;

  __host__ __device__ constexpr TileShapes(const Attention& attention, int keys)
      : q{block_rows, static_cast<int>(round_up(attention.head_dim, mma_side))},
        k{keys, q.columns},
        v{keys, static_cast<int>(round_up(attention.value_dim, panel_columns))} {}
};

inline simt::Launch fused_launch(const Attention& attention, int keys) {
  const TileShapes shapes(attention, keys);
  return {.blocks = {attention.batch * attention.q_heads * ceil_div(attention.q_len, block_rows)},
          .threads = {block_threads},
          .shared_bytes = (shapes.q.elems() + shapes.k.elems() + shapes.v.elems()) * sizeof(std::uint16_t)};
}

/// The tile of one head of Q, K or V.
class SharedTile {
 public:
  /// `rows` and `columns` are the head's.
  __device__ SharedTile(std::uint16_t* shared, TileShape shape, const View& view, Index b, Index h, Index rows,
                        Index columns)
      : shared_(shared),
        shape_(shape),
        head_(static_cast<const std::uint16_t*>(view.data) + offset_in(view, b, h, 0)),
        row_stride_(view.row_stride),
        column_stride_(view.column_stride),
        rows_(rows),
        columns_(static_cast<int>(columns)) {}

  __device__ const TileShape& shape() const { return shape_; }
  __device__ std::uint16_t* at(int row, int column) const { return shared_ + row * shape_.pitch() + column; }
  __device__ std::uint16_t* end() const { return shared_ + shape_.elems(); }

  /// Called by the whole block. The tile is ready after cp_async_wait and a barrier. What lies outside the head is 0.
  __device__ __forceinline__ void start_load(Index first_row) const {
    constexpr int threads_per_row = 8;
    const auto thread = static_cast<int>(threadIdx.x);
#pragma unroll 1
    for (int row = thread / threads_per_row; row < shape_.rows; row += block_threads / threads_per_row) {
#pragma unroll 1
      for (int column = thread % threads_per_row * chunk_elems; column < shape_.columns;
           column += threads_per_row * chunk_elems) {
        load_chunk(at(row, column), first_row + row, column);
      }
    }
    simt::cp_async_commit();
  }

 private:
  __device__ __forceinline__ void load_chunk(std::uint16_t* chunk, Index row, int column) const {
    const Index first = row * row_stride_ + column * column_stride_;
    const int inside = row < rows_ ? columns_ - column : 0;
    if (inside >= chunk_elems && column_stride_ == 1 && reinterpret_cast<std::uintptr_t>(head_ + first) % 16 == 0) {
      simt::cp_async(chunk, head_ + first);
      return;
    }
#pragma unroll 1
    for (int i = 0; i < chunk_elems; ++i) chunk[i] = i < inside ? head_[first + i * column_stride_] : 0;
  }

  std::uint16_t* shared_;
  TileShape shape_;
  const std::uint16_t* head_;
  Index row_stride_;
  Index column_stride_;
  Index rows_;
  int columns_;
};

struct SharedTiles {
  SharedTile q;
  SharedTile k;
  SharedTile v;

  __device__ SharedTiles(const Attention& attention, const Row& block, const TileShapes& shapes)
      : q(simt::shared_memory<std::uint16_t>(), shapes.q, attention.q, block.b, block.h, attention.q_len,
          attention.head_dim),
        k(q.end(), shapes.k, attention.k, block.b, block.h / attention.heads_per_kv_head, attention.kv_len,
          attention.head_dim),
        v(k.end(), shapes.v, attention.v, block.b, block.h / attention.heads_per_kv_head, attention.kv_len,
          attention.value_dim) {}
};

/// scores += Q K', for the warp's 16 queries and the tile's 2N keys.
template <class T, int N>
__device__ __forceinline__ void multiply_keys(const SharedTile& q, const SharedTile& k, float (&scores)[N]) {
  const int lane = lane_index();
  const int step_bytes = mma_side * k.shape().pitch() * static_cast<int>(sizeof(T));
#pragma unroll 1
  for (int dim = 0; dim < q.shape().columns; dim += mma_side) {
    std::uint32_t queries[4];
    std::uint32_t keys[N / 2];
    simt::ldmatrix(queries, q.at(first_row_of_warp() + lane % 16, dim + lane / 16 * 8));
    simt::ldmatrix(keys, k.at(lane % 8 + lane / 16 * 8, dim + lane / 8 % 2 * 8), step_bytes);
    simt::mma<T>(scores, queries, keys);
  }
}

/// out += T(weights) V. Two accumulator fragments side by side have the layout of one A fragment.
template <class T, int N, int Panels>
__device__ __forceinline__ void multiply_values(const float (&weights)[N], const SharedTile& v,
                                                float (&out)[Panels][panel_columns / 2]) {
  const int lane = lane_index();
#pragma unroll
  for (int step = 0; step < N / 8; ++step) {
    std::uint32_t packed[4];
#pragma unroll
    for (int i = 0; i < 4; ++i) packed[i] = simt::pack<T>(weights[8 * step + 2 * i], weights[8 * step + 2 * i + 1]);
#pragma unroll
    for (int panel = 0; panel < Panels; ++panel) {
      if (panel * panel_columns >= v.shape().columns) continue;
      std::uint32_t values[panel_columns / 4];
      simt::ldmatrix_transposed(values, v.at(step * mma_side + lane % 16, panel * panel_columns + lane / 16 * 8),
                                mma_side * sizeof(T));
      simt::mma<T>(out[panel], packed, values);
    }
  }
}

}  // namespace attnparity::kernels::ATTNPARITY_SIMT_TARGET
