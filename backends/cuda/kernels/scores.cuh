#pragma once

// What all kernels share: elements of any dtype, the score terms, and reductions across lanes.

#include <attnparity/simt.cuh>

#include "backends/cuda/kernels/arguments.hpp"

namespace attnparity::kernels::ATTNPARITY_SIMT_TARGET {

using simt::Bf16;
using simt::Fp16;
using simt::infinity;

/// A query of one head.
struct Row {
  Index b;
  Index h;
  Index query;
};

__host__ __device__ constexpr Index offset_in(const View& view, Index b, Index h, Index row, Index column = 0) {
  return b * view.batch_stride + h * view.head_stride + row * view.row_stride + column * view.column_stride;
}

/// The row's place in the LSE, and in units of value_dim in the output.
__host__ __device__ constexpr Index output_row(const Attention& attention, const Row& row) {
  return (row.b * attention.q_heads + row.h) * attention.q_len + row.query;
}

__device__ __forceinline__ float load(const View& view, Index offset) {
  if (view.dtype == DType::fp32) return static_cast<const float*>(view.data)[offset];
  if (view.dtype == DType::bf16) return simt::widen(static_cast<const Bf16*>(view.data)[offset]);
  if (view.dtype == DType::fp16) return simt::widen(static_cast<const Fp16*>(view.data)[offset]);
  return static_cast<float>(static_cast<const double*>(view.data)[offset]);
}

__device__ __forceinline__ float rounded(float x, DType dtype) {
  if (dtype == DType::fp32) return x;
  return dtype == DType::bf16 ? simt::widen(simt::narrow<Bf16>(x)) : simt::widen(simt::narrow<Fp16>(x));
}

__device__ __forceinline__ bool has_score_terms(const Attention& attention) {
  return attention.softcap != 0 || attention.bias.data != nullptr || attention.alibi_slopes != nullptr;
}

/// Softcap, bias and ALiBi on the scaled score of a visible pair, with a rounding to `working_type` after each step.
__device__ __forceinline__ float apply_score_terms(const Attention& attention, const Row& row, Index key, float score,
                                                   DType working_type = DType::fp32) {
  if (attention.softcap != 0) {
    score = rounded(score / attention.softcap, working_type);
    score = rounded(simt::tanh(score), working_type);
    score = rounded(score * attention.softcap, working_type);
  }
  float added = 0;
  if (attention.bias.data != nullptr) {
    added = load(attention.bias, offset_in(attention.bias, row.b, row.h, row.query, key));
  }
  if (attention.alibi_slopes != nullptr) {
    const auto distance = static_cast<float>(row.query + (attention.kv_len - attention.q_len) - key);
    added -= attention.alibi_slopes[row.b * attention.q_heads + row.h] * fabsf(distance);
  }
  return rounded(score + added, working_type);
}

/// The softcap's derivative at a scaled score: 1 - tanh^2, of the tanh that apply_score_terms computes.
__device__ __forceinline__ float tanh_slope(const Attention& attention, float score, DType working_type = DType::fp32) {
  const float capped = rounded(simt::tanh(rounded(score / attention.softcap, working_type)), working_type);
  return fmaf(-capped, capped, 1);
}

/// Passes over a NaN in `candidate`, which still reaches the output through its own weight.
__device__ __forceinline__ float larger(float best, float candidate) { return candidate > best ? candidate : best; }

/// What to subtract from scores whose maximum is `max`. A row with no visible key must not compute -inf - -inf.
__device__ __forceinline__ float shift_for(float max) { return max == -infinity ? 0 : max; }

/// Over each group of `Lanes` neighbouring lanes; all of them get the same bits.
template <int Lanes>
__device__ __forceinline__ float max_across(float x) {
#pragma unroll
  for (int distance = 1; distance < Lanes; distance *= 2) x = larger(x, simt::shuffle_xor(x, distance));
  return x;
}

template <int Lanes>
__device__ __forceinline__ float sum_across(float x) {
#pragma unroll
  for (int distance = 1; distance < Lanes; distance *= 2) x += simt::shuffle_xor(x, distance);
  return x;
}

}  // namespace attnparity::kernels::ATTNPARITY_SIMT_TARGET
