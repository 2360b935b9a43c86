#pragma once

#include <functional>
#include <span>
#include <vector>

#include "framework/linalg/aligned.hpp"
#include "framework/linalg/gemm.hpp"
#include "framework/problem/problem.hpp"

namespace attnparity {

/// Keys are handled in chunks of this many: one word of a mask's row.
inline constexpr Index chunk_keys = 64;

/// K and V of one KV head, laid out for products, and padded with zeros to whole chunks and vectors.
class PackedHead {
 public:
  /// With `for_budget`, also V's fp32 forms. Reuses the memory of an earlier call.
  void pack(const Problem& problem, Index b, Index kv_head, bool for_budget);

  Index channels() const { return channels_; }  ///< Dv, padded.
  /// [D, chunk_keys].
  MatrixView<const double> keys(Index chunk) const {
    return {&keys_[chunk * head_dim_ * chunk_keys], head_dim_, chunk_keys, chunk_keys};
  }
  /// [chunk_keys, channels]. NaN and infinity are stored as 0, so that a weight of 0 removes them.
  MatrixView<const double> values(Index chunk) const { return chunk_of(values_, chunk); }
  const double* value(Index key) const { return &values_[key * channels_]; }
  std::span<const double> key_norms(Index chunk) const { return {&key_norms_[chunk * chunk_keys], chunk_keys}; }
  /// The largest |v| of the chunk's keys whose bits are set.
  double largest_value(Index chunk, std::uint64_t keys) const;
  /// sum sign(v) over a chunk's keys, by channel.
  const double* sign_sums(Index chunk) const { return &sign_sums_[chunk * channels_]; }

  struct Position {
    Index key;
    Index channel;
  };
  const std::vector<Position>& non_finite_values() const { return non_finite_values_; }

  /// The fp32 forms hold v / unit(), clamped so that its square is finite.
  double unit() const { return unit_; }
  MatrixView<const float> linear(Index chunk) const { return chunk_of(linear_, chunk); }
  MatrixView<const float> squared(Index chunk) const { return chunk_of(squared_, chunk); }
  MatrixView<const float> absolute(Index chunk) const { return chunk_of(absolute_, chunk); }
  /// [channels, chunk_keys].
  MatrixView<const float> transposed(Index chunk) const {
    return {&transposed_[chunk * chunk_keys * channels_], channels_, chunk_keys, chunk_keys};
  }

 private:
  template <class T>
  MatrixView<const T> chunk_of(const AlignedVector<T>& matrix, Index chunk) const {
    return {&matrix[chunk * chunk_keys * channels_], chunk_keys, channels_, channels_};
  }
  void pack_chunk(const Problem& problem, Index b, Index kv_head, Index chunk);
  void pack_fp32_forms();

  Index head_dim_ = 0;
  Index channels_ = 0;
  AlignedVector<double> keys_;
  AlignedVector<double> values_;
  AlignedVector<double> key_norms_;
  std::vector<double> key_peaks_;
  std::vector<double> chunk_peaks_;
  std::vector<double> sign_sums_;
  std::vector<std::vector<Position>> non_finite_by_chunk_;
  std::vector<Position> non_finite_values_;
  double unit_ = 1;
  AlignedVector<float> linear_;
  AlignedVector<float> squared_;
  AlignedVector<float> absolute_;
  AlignedVector<float> transposed_;
};

/// Consecutive queries of one head, within one tile of the mask.
struct RowRange {
  Index b;
  Index h;
  Index q_begin;
  Index count;
};

/// Calls work(i, the head of ranges[i]) on every thread, with only a few heads packed at a time. A head is packed
/// once for each run of ranges that use it.
void for_each_range(const Problem& problem, std::span<const RowRange> ranges, bool for_budget,
                    const std::function<void(Index, const PackedHead&)>& work);

}  // namespace attnparity
