#pragma once

#include <algorithm>
#include <functional>
#include <span>
#include <vector>

#include "framework/base/linalg/aligned.hpp"
#include "framework/base/linalg/gemm.hpp"
#include "framework/call/problem/problem.hpp"
#include "framework/call/score/row.hpp"
#include "reference/row_ranges.hpp"

namespace attnparity {

// Both layouts pad with zeros to whole chunks, and reuse their memory when they are packed again.

/// One head with a column for each token, as K is in Q K'.
class PackedColumns {
 public:
  void pack(const Tensor& tensor, Index b, Index head, double factor = 1);

  /// [dim, chunk_keys].
  MatrixView<const double> chunk(Index c) const { return {&columns_[c * dim_ * stride], dim_, chunk_keys, stride}; }
  std::span<const double> norms(Index c) const { return {&norms_[c * chunk_keys], chunk_keys}; }

 private:
  static constexpr Index stride = padded_stride<double>(chunk_keys);

  Index dim_ = 0;
  AlignedVector<double> columns_;
  AlignedVector<double> norms_;
};

/// Heads with a row for each token, as V is in P V; one head's chunks follow another's. NaN and infinity are stored
/// as 0, so that a weight of 0 removes them.
class PackedRows {
 public:
  void pack(const Tensor& tensor, Index b, Index first_head, Index head_count = 1, double factor = 1);
  void add_fp32();

  Index channels() const { return channels_; }  ///< The dim, padded to whole vectors.
  /// [chunk_keys, channels].
  MatrixView<const double> chunk(Index c) const { return chunk_of(rows_, c); }
  /// After add_fp32(), what budgets are summed from: x / unit, clamped so that its square is finite.
  MatrixView<const float> fp32_chunk(Index c) const { return chunk_of(fp32_rows_, c); }
  const double* row(Index token) const { return chunk(0).row(token); }
  /// The largest magnitude in each row.
  std::span<const double> peaks(Index c) const { return {&peaks_[c * chunk_keys], chunk_keys}; }
  /// sum sign(x) over a chunk's rows, by channel.
  const double* sign_sums(Index c) const { return &sign_sums_[c * channels_]; }

  struct Position {
    Index token;
    Index channel;
  };
  const std::vector<Position>& non_finite(Index c) const { return non_finite_[c]; }

  /// A power of two near a typical row's peak.
  double unit() const { return unit_; }
  double largest() const { return largest_; }

 private:
  template <class T>
  MatrixView<const T> chunk_of(const AlignedVector<T>& rows, Index c) const {
    return {&rows[c * chunk_keys * padded_stride<T>(channels_)], chunk_keys, channels_, padded_stride<T>(channels_)};
  }
  void survey(Index token);

  Index channels_ = 0;
  AlignedVector<double> rows_;
  std::vector<double> peaks_;
  std::vector<double> sign_sums_;
  std::vector<std::vector<Position>> non_finite_;
  double unit_ = 1;
  double largest_ = 0;
  AlignedVector<float> fp32_rows_;
};

/// One KV head.
struct PackedHead {
  PackedColumns keys;
  PackedRows values;  ///< Times value_factor().

  void pack(const Problem& problem, Index b, Index kv_head);
};

/// K or V, as far as that sequence's keys reach, and at least one.
inline Tensor keys_in_use(const Problem& problem, const Tensor& tensor, Index b) {
  return tensor.sliced(2, 0, std::max<Index>(problem.shape().keys(b), 1));
}

/// What dropout multiplies the kept weights by.
inline double value_factor(const Problem& problem) { return problem.dropout() ? problem.dropout()->factor() : 1; }

/// Calls work(i, the head of ranges[i]) on every thread, with only a few heads packed at a time. A head is packed
/// once for each run of ranges that use it.
void for_each_range(const Problem& problem, std::span<const RowRange> ranges, bool with_fp32,
                    const std::function<void(Index, const PackedHead&)>& work);

}  // namespace attnparity
