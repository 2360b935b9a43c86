#include "reference/packed_head.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "framework/base/core/interruption.hpp"
#include "framework/base/core/parallel.hpp"

namespace attnparity {
namespace {

void read_times(const Tensor& tensor, std::initializer_list<Index> index, double factor, std::span<double> row) {
  tensor.read(index, row);
  if (factor == 1) return;
  for (double& x : row) x *= factor;
}

}  // namespace

void PackedColumns::pack(const Tensor& tensor, Index b, Index head, double factor) {
  const Index length = tensor.size(2);
  dim_ = tensor.size(3);
  norms_.resize(round_up(length, chunk_keys));
  resize_in_pieces(columns_, norms_.size() * dim_);
  parallel_for(ceil_div(length, chunk_keys), [&](Index c) {
    std::vector<double> row(dim_);
    for (Index token = c * chunk_keys; token < (c + 1) * chunk_keys; ++token) {
      token < length ? read_times(tensor, {b, head, token}, factor, row) : void(std::ranges::fill(row, 0));
      double* column = &columns_[c * dim_ * chunk_keys + token % chunk_keys];
      double norm2 = 0;
      for (Index i = 0; i < dim_; ++i) {
        column[i * chunk_keys] = row[i];
        norm2 += row[i] * row[i];
      }
      norms_[token] = std::sqrt(norm2);
    }
  });
}

void Fp32Forms::resize(Index chunks, Index channels) {
  channels_ = channels;
  for (auto* form : {&linear_, &squared_, &absolute_, &transposed_}) {
    resize_in_pieces(*form, chunks * chunk_keys * channels);
  }
}

void Fp32Forms::fill(Index c, MatrixView<const double> rows, double unit) {
  const double factor = 1 / unit;
  const Index first = c * chunk_keys * channels_;
  for (Index token = 0; token < chunk_keys; ++token) {
    for (Index channel = 0; channel < channels_; ++channel) {
      const Index i = first + token * channels_ + channel;
      const auto x = static_cast<float>(std::clamp(rows.row(token)[channel] * factor, -0x1p40, 0x1p40));
      linear_[i] = transposed_[first + channel * chunk_keys + token] = x;
      squared_[i] = x * x;
      absolute_[i] = std::abs(x);
    }
  }
}

Fp32Chunk Fp32Forms::chunk(Index c) const {
  const auto view = [&](const AlignedVector<float>& form, Index rows, Index cols) {
    return MatrixView<const float>{&form[c * rows * cols], rows, cols, cols};
  };
  return {view(linear_, chunk_keys, channels_), view(squared_, chunk_keys, channels_),
          view(absolute_, chunk_keys, channels_), view(transposed_, channels_, chunk_keys)};
}

void PackedRows::pack(const Tensor& tensor, Index b, Index first_head, Index head_count, double factor) {
  const Index length = tensor.size(2);
  const Index head_chunks = ceil_div(length, chunk_keys);
  const Index chunks = head_count * head_chunks;
  channels_ = round_up(tensor.size(3), 16);
  resize_in_pieces(rows_, chunks * chunk_keys * channels_);
  peaks_.assign(chunks * chunk_keys, 0);
  sign_sums_.assign(chunks * channels_, 0);
  non_finite_.assign(chunks, {});
  parallel_for(chunks, [&](Index c) {
    const Index first = c % head_chunks * chunk_keys;
    const Index tokens = std::min(chunk_keys, length - first);
    std::fill_n(rows_.begin() + (c * chunk_keys + tokens) * channels_, (chunk_keys - tokens) * channels_, 0);
    for (Index i = 0; i < tokens; ++i) {
      const Index token = c * chunk_keys + i;
      read_times(tensor, {b, first_head + c / head_chunks, first + i}, factor,
                 std::span(&rows_[token * channels_], tensor.size(3)));
      survey_row(token);
    }
  });
  largest_ = std::ranges::max(peaks_);
  // The median row sets the unit, so that junk under a mask does not push the real values out of fp32's range.
  std::vector<double> peaks = peaks_;
  std::erase(peaks, 0.0);
  const auto median = peaks.begin() + std::ssize(peaks) / 2;
  std::ranges::nth_element(peaks, median);
  unit_ = peaks.empty() ? 1 : std::exp2(std::logb(*median));
}

void PackedRows::survey_row(Index token) {
  double* row = &rows_[token * channels_];
  double* signs = &sign_sums_[token / chunk_keys * channels_];
  double peak = 0;
  for (Index channel = 0; channel < channels_; ++channel) {
    if (!std::isfinite(row[channel])) {
      non_finite_[token / chunk_keys].push_back({token, channel});
      row[channel] = 0;
    }
    peak = std::max(peak, std::abs(row[channel]));
    signs[channel] += static_cast<int>(row[channel] > 0) - static_cast<int>(row[channel] < 0);
  }
  peaks_[token] = peak;
}

void PackedRows::add_fp32_forms() {
  fp32_forms_.resize(std::ssize(non_finite_), channels_);
  parallel_for(std::ssize(non_finite_), [&](Index c) { fp32_forms_.fill(c, chunk(c), unit_); });
}

void PackedHead::pack(const Problem& problem, Index b, Index kv_head) {
  keys.pack(keys_in_use(problem, problem.k(), b), b, kv_head);
  values.pack(keys_in_use(problem, problem.v(), b), b, kv_head, 1, value_factor(problem));
}

std::vector<RowRange> row_ranges(const Shape& shape, Index first_head, Index head_count, Queries queries) {
  // 32 rows pay for reading K and V. Very long rows come fewer at a time, to bound the memory of their scores.
  const auto rows =
      static_cast<Index>(std::bit_floor<std::uint64_t>(std::clamp<Index>((1 << 20) / shape.kv_len, 1, 32)));
  std::vector<RowRange> ranges;
  for (Index head = first_head; head < first_head + head_count; ++head) {
    for (Index i = 0; i < (queries.empty() ? shape.q_len : std::ssize(queries)); ++i) {
      const Index q = queries.empty() ? i : queries[i];
      if (q >= shape.queries(head / shape.q_heads)) break;
      if (i > 0 && q % rows != 0 && q == ranges.back().q_begin + ranges.back().count) {
        ++ranges.back().count;
      } else {
        ranges.push_back({head / shape.q_heads, head % shape.q_heads, q, 1});
      }
    }
  }
  return ranges;
}

std::vector<RowRange> single_rows(const Shape& shape, std::span<const Index> rows) {
  std::vector<RowRange> ranges;
  for (const Index row : rows) {
    const Index head = row / shape.q_len;
    ranges.push_back({head / shape.q_heads, head % shape.q_heads, row % shape.q_len, 1});
  }
  return ranges;
}

void for_each_range(const Problem& problem, std::span<const RowRange> ranges, bool with_fp32_forms,
                    const std::function<void(Index, const PackedHead&)>& work) {
  const Shape& shape = problem.shape();
  // As many heads as stay in a shared cache: about 16 bytes for each element of K and V, in 8 MB.
  const Index head_elements = round_up(shape.kv_len, chunk_keys) * (shape.head_dim + shape.value_dim);
  std::vector<PackedHead> heads(std::clamp<Index>((Index{1} << 19) / head_elements, 1, shape.batch * shape.kv_heads));
  for (Index begin = 0, end = 0; begin < std::ssize(ranges); begin = end) {
    std::vector<std::pair<Index, Index>> packed;
    std::vector<Index> head_of;
    for (; end < std::ssize(ranges); ++end) {
      const std::pair wanted(ranges[end].b, shape.kv_head(ranges[end].h));
      if (packed.empty() || packed.back() != wanted) {
        if (packed.size() == heads.size()) break;
        packed.push_back(wanted);
      }
      head_of.push_back(std::ssize(packed) - 1);
    }
    parallel_for(std::ssize(packed), [&](Index i) {
      heads[i].pack(problem, packed[i].first, packed[i].second);
      if (with_fp32_forms) heads[i].values.add_fp32_forms();
    });
    // Last rows first: under a causal mask they are the longest, and the threads then finish together.
    parallel_for(end - begin, [&](Index i) { work(end - 1 - i, heads[head_of[end - begin - 1 - i]]); });
  }
}

}  // namespace attnparity
