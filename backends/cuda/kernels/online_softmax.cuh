#pragma once

#include "backends/cuda/kernels/tiles.cuh"

namespace attnparity::kernels::ATTNPARITY_SIMT_TARGET {

enum class Normalisation { times_reciprocal, division };

/// The softmax of a lane's two rows over the tiles so far: their maximum, their sum, and the unnormalised output.
template <class T, int Panels>
class OnlineSoftmax {
 public:
  /// A score times `to_log2`, which is positive, is the base-2 logarithm of its weight.
  __device__ OnlineSoftmax(const Attention& attention, float to_log2)
      : to_log2_(to_log2), value_dim_(static_cast<int>(attention.value_dim)) {}

  /// Takes in one tile's masked scores, which it overwrites. The sum is of the weights before they are rounded to T.
  template <int N>
  __device__ __forceinline__ void add_tile(float (&scores)[N], const SharedTile& v) {
    raise_max(scores);
    exponentiate(scores);
    float tile_sum[2] = {};
#pragma unroll
    for (int i = 0; i < N; ++i) tile_sum[fragment_half(i)] += scores[i];
    sum_[0] += tile_sum[0];
    sum_[1] += tile_sum[1];
    multiply_values<T>(scores, v, out_);
  }

  /// Writes the output, rounded once, and the LSE. A row with no visible key gives 0, and -inf or its sink.
  __device__ __forceinline__ void finish(const Attention& attention, const Row& block, Normalisation normalisation) {
    float log2_max[2];
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      sum_[half] = sum_across<lanes_per_row>(sum_[half]);
      log2_max[half] = max_[half] * to_log2_;
    }
    if (attention.sinks != nullptr) add_sink(attention.sinks[block.h] * simt::log2e, log2_max);
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const Row row = row_of_lane(block, half);
      if (row.query >= attention.q_len) continue;
      const Index index = output_row(attention, row);
      store_row(half, static_cast<T*>(attention.out) + index * value_dim_, normalisation);
      if (first_column_of_lane() == 0) {
        attention.lse[index] = fmaf(log2_max[half], simt::ln2, simt::log2(sum_[half]) * simt::ln2);
      }
    }
  }

 private:
  static constexpr int lanes_per_row = 4;
  static constexpr int panel_values = panel_columns / 2;

  template <int N>
  __device__ __forceinline__ void raise_max(const float (&scores)[N]) {
    float new_max[2] = {max_[0], max_[1]};
#pragma unroll
    for (int i = 0; i < N; ++i) new_max[fragment_half(i)] = larger(new_max[fragment_half(i)], scores[i]);
    float factor[2];
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      new_max[half] = max_across<lanes_per_row>(new_max[half]);
      factor[half] = simt::exp2((max_[half] - shift_for(new_max[half])) * to_log2_);
      max_[half] = new_max[half];
    }
    rescale(factor);
  }

  __device__ __forceinline__ void rescale(const float (&factor)[2]) {
    sum_[0] *= factor[0];
    sum_[1] *= factor[1];
#pragma unroll
    for (int panel = 0; panel < Panels; ++panel) {
      if (panel * panel_columns >= value_dim_) continue;
#pragma unroll
      for (int i = 0; i < panel_values; ++i) out_[panel][i] *= factor[fragment_half(i)];
    }
  }

  /// exp2(fma(score, to_log2, -(max * to_log2))). The rounding error of that last product stays in the exponent,
  /// where it grows with the maximum until it overflows the weight. Past 2^20, the maximum is subtracted first.
  template <int N>
  __device__ __forceinline__ void exponentiate(float (&scores)[N]) const {
    float before[2];
    float after[2];
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const float shift = shift_for(max_[half]);
      const bool huge = fabsf(shift * to_log2_) > 0x1p20F;
      before[half] = huge ? shift : 0;
      after[half] = huge ? 0 : shift * to_log2_;
    }
#pragma unroll
    for (int i = 0; i < N; ++i) {
      scores[i] = fmaf(scores[i] - before[fragment_half(i)], to_log2_, -after[fragment_half(i)]);
    }
#pragma unroll
    for (float& score : scores) score = simt::exp2(score);
  }

  /// The sink joins last, so that the keys' weights are rounded relative to their own maximum and cannot underflow.
  __device__ __forceinline__ void add_sink(float log2_sink, float (&log2_max)[2]) {
    float factor[2];
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const float new_max = larger(log2_max[half], log2_sink);
      factor[half] = simt::exp2(log2_max[half] - shift_for(new_max));
      log2_max[half] = new_max;
    }
    rescale(factor);
    sum_[0] += simt::exp2(log2_sink - shift_for(log2_max[0]));
    sum_[1] += simt::exp2(log2_sink - shift_for(log2_max[1]));
  }

  __device__ __forceinline__ void store_row(int half, T* row, Normalisation normalisation) const {
    const float divisor = sum_[half] == 0 ? 1 : sum_[half];
    const float reciprocal = 1 / divisor;
#pragma unroll
    for (int panel = 0; panel < Panels; ++panel) {
      if (panel * panel_columns >= value_dim_) continue;
#pragma unroll
      for (int i = 0; i < panel_values; ++i) {
        const int column = panel * panel_columns + first_column_of_lane() + fragment_column(i);
        if (fragment_half(i) != half || column >= value_dim_) continue;
        const float value = out_[panel][i];
        row[column] = simt::narrow<T>(normalisation == Normalisation::division ? value / divisor : value * reciprocal);
      }
    }
  }

  float to_log2_;
  int value_dim_;
  float max_[2] = {-infinity, -infinity};
  float sum_[2] = {};  ///< Of this lane's columns only, until `finish`.
  float out_[Panels][panel_values] = {};
};

}  // namespace attnparity::kernels::ATTNPARITY_SIMT_TARGET
