#pragma once

// The matrix product of the math kernel, forward and backward: fp32 FMAs on factors of any dtype and strides.

#include <utility>

#include "backends/cuda/kernels/scores.cuh"

namespace attnparity::kernels::ATTNPARITY_SIMT_TARGET {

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
  DType out_dtype = DType::fp32;
  Index out_origin = 0;
  Index out_head_stride = 0;
  bool adds_to_out = false;  ///< Only for an `out` in fp32.
};

/// Of a factor that has this many columns.
inline Factor transposed(Factor factor, Index columns) {
  std::swap(factor.view.row_stride, factor.view.column_stride);
  factor.rows = columns;
  return factor;
}

__device__ __forceinline__ void store(void* data, DType dtype, Index offset, float x) {
  if (dtype == DType::fp32) {
    static_cast<float*>(data)[offset] = x;
  } else if (dtype == DType::bf16) {
    static_cast<Bf16*>(data)[offset] = simt::narrow<Bf16>(x);
  } else {
    static_cast<Fp16*>(data)[offset] = simt::narrow<Fp16>(x);
  }
}

void launch_product(const Product& product, Index heads = 1);

}  // namespace attnparity::kernels::ATTNPARITY_SIMT_TARGET
