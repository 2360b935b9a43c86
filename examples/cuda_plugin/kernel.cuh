#pragma once

// Attention with an online softmax, in fp32 throughout. A block takes 64 queries of one head, a thread takes one of
// them, and tiles of K and V pass through shared memory.

#include <attnparity/plugin.h>

#include <attnparity/simt.cuh>

namespace my_attention {

namespace simt = attnparity::simt;

constexpr int block_queries = 64;
constexpr int tile_keys = 16;
constexpr int max_dim = 256;

struct Arguments {
  ap_tensor q, k, v, out;
  float scale;
  int64_t diagonal, before, after;  // Query i sees key j where -before <= j - (i + diagonal) <= after.
};

template <class T>
__device__ T* row_of(const ap_tensor& tensor, int64_t b, int64_t h, int64_t i) {
  const int64_t* stride = tensor.stride_elems;
  return static_cast<T*>(tensor.data) + b * stride[0] + h * stride[1] + i * stride[2];
}

/// The whole block copies `keys` rows, from row `first` on.
template <class T>
__device__ void load_tile(float* tile, const ap_tensor& tensor, int64_t h, int64_t first, int keys) {
  const int dim = static_cast<int>(tensor.shape[3]);
  for (int j = 0; j < keys; ++j) {
    const T* row = row_of<T>(tensor, blockIdx.z, h, first + j);
    for (int d = static_cast<int>(threadIdx.x); d < dim; d += block_queries) tile[j * dim + d] = simt::widen(row[d]);
  }
}

template <class T>
__global__ void attend(Arguments a) {
  const int dim = static_cast<int>(a.q.shape[3]);
  const int value_dim = static_cast<int>(a.v.shape[3]);
  const int64_t kv_len = a.k.shape[2];
  const int64_t kv_head = blockIdx.y / (a.q.shape[1] / a.k.shape[1]);
  const int64_t i = int64_t{blockIdx.x} * block_queries + threadIdx.x;
  const bool has_query = i < a.q.shape[2];  // A thread without one still loads tiles and meets the barriers.
  float* k_tile = simt::shared_memory<float>();
  float* v_tile = k_tile + tile_keys * dim;

  float query[max_dim];
  float out[max_dim] = {};
  for (int d = 0; d < dim; ++d) query[d] = has_query ? simt::widen(row_of<T>(a.q, blockIdx.z, blockIdx.y, i)[d]) : 0;
  float maximum = -simt::infinity;
  float sum = 0;

  for (int64_t first = 0; first < kv_len; first += tile_keys) {
    const int keys = static_cast<int>(kv_len - first < tile_keys ? kv_len - first : tile_keys);
    load_tile<T>(k_tile, a.k, kv_head, first, keys);
    load_tile<T>(v_tile, a.v, kv_head, first, keys);
    __syncthreads();  // The tiles are whole.
    for (int j = 0; j < keys && has_query; ++j) {
      const int64_t offset = first + j - (i + a.diagonal);
      if (offset < -a.before || offset > a.after) continue;
      float score = 0;
      for (int d = 0; d < dim; ++d) score = fmaf(query[d], k_tile[j * dim + d], score);
      score *= a.scale;
      if (score > maximum) {
        const float rescale = simt::exp(maximum - score);
        for (int d = 0; d < value_dim; ++d) out[d] *= rescale;
        sum *= rescale;
        maximum = score;
      }
      const float weight = simt::exp(score - maximum);
      for (int d = 0; d < value_dim; ++d) out[d] = fmaf(weight, v_tile[j * value_dim + d], out[d]);
      sum += weight;
    }
    __syncthreads();  // Every thread is done with the tiles.
  }

  if (!has_query) return;
  T* row = row_of<T>(a.out, blockIdx.z, blockIdx.y, i);
  for (int d = 0; d < value_dim; ++d) row[d] = simt::narrow<T>(sum > 0 ? out[d] / sum : 0);
}

}  // namespace my_attention
