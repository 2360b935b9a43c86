#pragma once

#include <algorithm>
#include <functional>
#include <span>
#include <vector>

#include "framework/base/linalg/aligned.hpp"
#include "framework/base/linalg/gemm.hpp"
#include "framework/call/problem/problem.hpp"
#include "framework/call/score/row.hpp"

namespace attnparity {

// Both layouts pad with zeros to whole chunks, and reuse their memory when they are packed again.

/// One head with a column for each token, as K is in Q K'.
class PackedColumns {
 public:
  void pack(const Tensor& tensor, Index b, Index head, double factor = 1);

  /// [dim, chunk_keys].
  MatrixView<const double> chunk(Index c) const {
    return {&columns_[c * dim_ * chunk_keys], dim_, chunk_keys, chunk_keys};
  }
  std::span<const double> norms(Index c) const { return {&norms_[c * chunk_keys], chunk_keys}; }

 private:
  Index dim_ = 0;
  AlignedVector<double> columns_;
  AlignedVector<double> norms_;
};

/// One chunk of rows in the fp32 forms that budgets are summed from. They hold x / unit, clamped so that its square is
/// finite.
struct Fp32Chunk {
  MatrixView<const float> linear;  ///< These three are [chunk_keys, channels].
  MatrixView<const float> squared;
  MatrixView<const float> absolute;
  MatrixView<const float> transposed;
};

/// Room for such chunks. Each form's chunks are consecutive.
class Fp32Forms {
 public:
  void resize(Index chunks, Index channels);
  void fill(Index c, MatrixView<const double> rows, double unit);
  Fp32Chunk chunk(Index c) const;
  bool empty() const { return linear_.empty(); }

 private:
  Index channels_ = 0;
  AlignedVector<float> linear_;
  AlignedVector<float> squared_;
  AlignedVector<float> absolute_;
  AlignedVector<float> transposed_;
};

/// Heads with a row for each token, as V is in P V; one head's chunks follow another's. NaN and infinity are stored
/// as 0, so that a weight of 0 removes them.
class PackedRows {
 public:
  void pack(const Tensor& tensor, Index b, Index first_head, Index head_count = 1, double factor = 1);
  void add_fp32_forms();

  Index channels() const { return channels_; }  ///< The dim, padded to whole vectors.
  /// [chunk_keys, channels].
  MatrixView<const double> chunk(Index c) const { return {row(c * chunk_keys), chunk_keys, channels_, channels_}; }
  const double* row(Index token) const { return &rows_[token * channels_]; }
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
  /// Empty until add_fp32_forms().
  const Fp32Forms& fp32_forms() const { return fp32_forms_; }

 private:
  void survey_row(Index token);

  Index channels_ = 0;
  AlignedVector<double> rows_;
  std::vector<double> peaks_;
  std::vector<double> sign_sums_;
  std::vector<std::vector<Position>> non_finite_;
  double unit_ = 1;
  double largest_ = 0;
  Fp32Forms fp32_forms_;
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

/// Consecutive queries of one head, within one tile of the mask.
struct RowRange {
  Index b;
  Index h;
  Index q_begin;
  Index count;

  Index first_row(const Shape& shape) const { return (b * shape.q_heads + h) * shape.q_len + q_begin; }
};

/// Some ascending queries of each head; none stands for all.
using Queries = std::span<const Index>;

/// The queries of `head_count` heads, numbered b * Hq + h, in ranges that suit the cache. Padding is left out.
std::vector<RowRange> row_ranges(const Shape& shape, Index first_head, Index head_count, Queries queries = {});

/// A range for each of these rows, numbered (b * Hq + h) * Lq + q_idx.
std::vector<RowRange> single_rows(const Shape& shape, std::span<const Index> rows);

/// Calls work(i, the head of ranges[i]) on every thread, with only a few heads packed at a time. A head is packed
/// once for each run of ranges that use it.
void for_each_range(const Problem& problem, std::span<const RowRange> ranges, bool with_fp32_forms,
                    const std::function<void(Index, const PackedHead&)>& work);

}  // namespace attnparity
