#include "reference/packed_head.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cmath>
#include <utility>

#include "framework/base/core/interruption.hpp"
#include "framework/base/core/parallel.hpp"
#include "reference/row_math.hpp"
#include "reference/scratch.hpp"

namespace attnparity {
namespace {

/// Some tokens of one head, from `first` on, times `factor`. What the head lacks is 0.
void read_rows(const Tensor& tensor, Index b, Index head, Index first, double factor, MatrixView<double> rows) {
  for (Index i = 0; i < rows.rows; ++i) {
    const std::span<double> row(rows.row(i), first + i < tensor.size(2) ? tensor.size(3) : 0);
    if (!row.empty()) tensor.read({b, head, first + i}, row);
    std::fill(rows.row(i) + row.size(), rows.row(i) + rows.cols, 0);
    for (std::size_t j = 0; j < row.size() && factor != 1; ++j) row[j] *= factor;
  }
}

/// At about 10 bytes each, so many elements of K and V stay in a shared cache.
constexpr Index cached_elements = Index{1} << 20;

Index head_elements(const Shape& shape, Index keys) {
  return round_up(keys, chunk_keys) * (shape.head_dim + shape.value_dim);
}

/// Consecutive ranges that use one KV head.
struct Run {
  Index begin;
  Index end;
  Index pairs;
};

/// The light ones, then the others. A light run is a small part of the work, and reads its head so seldom that the
/// thread which packs it should do it all.
std::array<std::vector<Run>, 2> runs_of(const Shape& shape, std::span<const RowRange> ranges) {
  const auto head_of = [&](Index i) { return std::pair(ranges[i].b, shape.kv_head(ranges[i].h)); };
  std::vector<Run> runs;
  Index pairs = 0;
  for (Index i = 0; i < std::ssize(ranges); ++i) {
    if (i == 0 || head_of(i) != head_of(i - 1)) runs.push_back({i, i, 0});
    ++runs.back().end;
    runs.back().pairs += ranges[i].rows() * shape.keys(ranges[i].b);
    pairs += ranges[i].rows() * shape.keys(ranges[i].b);
  }
  std::array<std::vector<Run>, 2> sorted;
  for (const Run& run : runs) {
    const Index count = run.end - run.begin;
    const bool is_light = count <= 16 && (count == 1 || run.pairs <= pairs / (2 * Index{thread_count()})) &&
                          head_elements(shape, shape.keys(ranges[run.begin].b)) <= 2 * cached_elements;
    sorted[is_light ? 0 : 1].push_back(run);
  }
  return sorted;
}

}  // namespace

void PackedColumns::pack(const Tensor& tensor, Index b, Index head, double factor) {
  dim_ = tensor.size(3);
  const Index chunks = ceil_div(tensor.size(2), chunk_keys);
  norms_.resize(chunks * chunk_keys);
  resize_in_pieces(columns_, chunks * dim_ * stride);
  parallel_for(chunks, [&](Index c) {
    constexpr Index line = 8;  // So many tokens fill a cache line of each column, and their rows stay in the cache.
    thread_local Scratch<double> rows;
    rows.reshape(line, dim_);
    for (Index token = 0; token < chunk_keys; token += line) {
      read_rows(tensor, b, head, c * chunk_keys + token, factor, rows.view());
      transpose(rows.view(), MatrixView<double>{&columns_[c * dim_ * stride + token], dim_, line, stride});
    }
    row_math::column_norms(chunk(c), &norms_[c * chunk_keys]);
  });
}

void PackedRows::pack(const Tensor& tensor, Index b, Index first_head, Index head_count, double factor) {
  const Index head_chunks = ceil_div(tensor.size(2), chunk_keys);
  const Index chunks = head_count * head_chunks;
  channels_ = round_up(tensor.size(3), 16);
  const Index stride = padded_stride<double>(channels_);
  resize_in_pieces(rows_, chunks * chunk_keys * stride);
  peaks_.resize(chunks * chunk_keys);
  sign_sums_.assign(chunks * channels_, 0);
  non_finite_.assign(chunks, {});
  parallel_for(chunks, [&](Index c) {
    for (Index i = 0; i < chunk_keys; ++i) {
      const Index token = c * chunk_keys + i;
      read_rows(tensor, b, first_head + c / head_chunks, c % head_chunks * chunk_keys + i, factor,
                {&rows_[token * stride], 1, channels_, stride});
      survey(token);
    }
  });
  largest_ = std::ranges::max(peaks_);
  // The median row sets the unit, so that junk under a mask does not push the real values out of fp32's range.
  std::array<Index, 2048> by_exponent{};
  Index count = 0;
  for (const double peak : peaks_) {
    by_exponent[std::bit_cast<std::uint64_t>(peak) >> 52] += peak > 0 ? 1 : 0;
    count += peak > 0 ? 1 : 0;
  }
  std::uint64_t median = 1;
  for (Index below = by_exponent[0]; count > 0 && (below += by_exponent[median]) <= count / 2;) ++median;
  unit_ = count > 0 ? std::bit_cast<double>(median << 52) : 1;
}

void PackedRows::survey(Index token) {
  const std::span<double> row(&rows_[token * padded_stride<double>(channels_)], channels_);
  const std::span<double> signs(&sign_sums_[token / chunk_keys * channels_], channels_);
  peaks_[token] = row_math::peak(row);
  for (Index channel = 0; channel < channels_ && !std::isfinite(peaks_[token]); ++channel) {
    if (std::isfinite(row[channel])) continue;
    non_finite_[token / chunk_keys].push_back({token, channel});
    row[channel] = 0;
  }
  if (!std::isfinite(peaks_[token])) peaks_[token] = row_math::peak(row);
  row_math::add_signs(row, signs);
}

void PackedRows::add_fp32() {
  const Index stride = padded_stride<float>(channels_);
  resize_in_pieces(fp32_rows_, peaks_.size() * stride);
  parallel_for(std::ssize(non_finite_), [&](Index c) {
    for (Index token = c * chunk_keys; token < (c + 1) * chunk_keys; ++token)
      row_math::to_fp32({row(token), static_cast<std::size_t>(channels_)}, 1 / unit_, &fp32_rows_[token * stride]);
  });
}

void PackedHead::pack(const Problem& problem, Index b, Index kv_head) {
  keys.pack(keys_in_use(problem, problem.k(), b), b, kv_head);
  values.pack(keys_in_use(problem, problem.v(), b), b, kv_head, 1, value_factor(problem));
}

void for_each_range(const Problem& problem, std::span<const RowRange> ranges, bool with_fp32,
                    const std::function<void(Index, const PackedHead&)>& work) {
  const Shape& shape = problem.shape();
  const auto pack = [&](PackedHead& head, const Run& run) {
    head.pack(problem, ranges[run.begin].b, shape.kv_head(ranges[run.begin].h));
    if (with_fp32) head.values.add_fp32();
  };
  const std::array<std::vector<Run>, 2> sorted = runs_of(shape, ranges);
  const std::vector<Run>& light = sorted[0];
  const std::vector<Run>& heavy = sorted[1];
  std::atomic<std::size_t> next = 0;
  parallel_for(std::min<Index>(thread_count(), std::ssize(light)), [&](Index /*thread*/) {
    thread_local PackedHead kept;  // A small call would spend a tenth of its time on new memory.
    PackedHead own;
    PackedHead& head = head_elements(shape, shape.kv_len) <= cached_elements / 8 ? kept : own;
    for (std::size_t i = next++; i < light.size(); i = next++) {
      pack(head, light[i]);
      for (Index range = light[i].begin; range < light[i].end; ++range) work(range, head);
    }
  });
  std::vector<PackedHead> heads(
      std::min(std::max<Index>(cached_elements / head_elements(shape, shape.kv_len), 1), std::ssize(heavy)));
  for (std::size_t first = 0; first < heavy.size(); first += heads.size()) {
    const auto runs = std::span(heavy).subspan(first, std::min(heads.size(), heavy.size() - first));
    parallel_for(std::ssize(runs), [&](Index i) { pack(heads[i], runs[i]); });
    // Last rows first: under a causal mask they are the longest, and the threads then finish together.
    std::vector<std::pair<Index, const PackedHead*>> tasks;
    for (std::size_t i = 0; i < runs.size(); ++i) {
      for (Index range = runs[i].end - 1; range >= runs[i].begin; --range) tasks.emplace_back(range, &heads[i]);
    }
    parallel_for(std::ssize(tasks), [&](Index i) { work(tasks[i].first, *tasks[i].second); });
  }
}

}  // namespace attnparity
