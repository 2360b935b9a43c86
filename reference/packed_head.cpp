#include "reference/packed_head.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "framework/core/parallel.hpp"

namespace attnparity {

void PackedHead::pack(const Problem& problem, Index b, Index kv_head, bool for_budget) {
  const Shape& shape = problem.shape();
  const Index chunks = ceil_div(shape.kv_len, chunk_keys);
  head_dim_ = shape.head_dim;
  channels_ = round_up(shape.value_dim, 16);
  keys_.resize(chunks * chunk_keys * head_dim_);
  values_.resize(chunks * chunk_keys * channels_);
  key_norms_.resize(chunks * chunk_keys);
  key_peaks_.resize(chunks * chunk_keys);
  chunk_peaks_.assign(chunks, 0);
  sign_sums_.assign(chunks * channels_, 0);
  non_finite_by_chunk_.assign(chunks, {});
  parallel_for(chunks, [&](Index chunk) { pack_chunk(problem, b, kv_head, chunk); });
  non_finite_values_.clear();
  for (const auto& found : non_finite_by_chunk_) {
    non_finite_values_.insert(non_finite_values_.end(), found.begin(), found.end());
  }
  if (for_budget) pack_fp32_forms();
}

void PackedHead::pack_chunk(const Problem& problem, Index b, Index kv_head, Index chunk) {
  const Shape& shape = problem.shape();
  std::vector<double> key_row(head_dim_);
  double* signs = &sign_sums_[chunk * channels_];
  for (Index key = chunk * chunk_keys; key < std::min((chunk + 1) * chunk_keys, shape.kv_len); ++key) {
    problem.k().read({b, kv_head, key}, key_row);
    double* column = &keys_[chunk * head_dim_ * chunk_keys + key % chunk_keys];
    double norm2 = 0;
    for (Index i = 0; i < head_dim_; ++i) {
      column[i * chunk_keys] = key_row[i];
      norm2 += key_row[i] * key_row[i];
    }
    key_norms_[key] = std::sqrt(norm2);

    const std::span<double> value(&values_[key * channels_], shape.value_dim);
    problem.v().read({b, kv_head, key}, value);
    double peak = 0;
    for (Index channel = 0; channel < shape.value_dim; ++channel) {
      if (!std::isfinite(value[channel])) {
        non_finite_by_chunk_[chunk].push_back({key, channel});
        value[channel] = 0;
      }
      peak = std::max(peak, std::abs(value[channel]));
      signs[channel] += static_cast<int>(value[channel] > 0) - static_cast<int>(value[channel] < 0);
    }
    key_peaks_[key] = peak;
    chunk_peaks_[chunk] = std::max(chunk_peaks_[chunk], peak);
  }
}

void PackedHead::pack_fp32_forms() {
  // The median key sets the unit, so that junk under a mask does not push the real values out of fp32's range.
  std::vector<double> peaks = key_peaks_;
  std::erase(peaks, 0.0);
  const auto median = peaks.begin() + std::ssize(peaks) / 2;
  std::ranges::nth_element(peaks, median);
  unit_ = peaks.empty() ? 1 : std::exp2(std::logb(*median));

  for (auto* form : {&linear_, &squared_, &absolute_, &transposed_}) form->resize(values_.size());
  parallel_for(std::ssize(chunk_peaks_), [&, factor = 1 / unit_](Index chunk) {
    const Index first = chunk * chunk_keys * channels_;
    for (Index key = 0; key < chunk_keys; ++key) {
      for (Index channel = 0; channel < channels_; ++channel) {
        const Index i = first + key * channels_ + channel;
        const auto v = static_cast<float>(std::clamp(values_[i] * factor, -0x1p40, 0x1p40));
        linear_[i] = transposed_[first + channel * chunk_keys + key] = v;
        squared_[i] = v * v;
        absolute_[i] = std::abs(v);
      }
    }
  });
}

double PackedHead::largest_value(Index chunk, std::uint64_t keys) const {
  if (~keys == 0) return chunk_peaks_[chunk];
  double peak = 0;
  for (; keys != 0; keys &= keys - 1) peak = std::max(peak, key_peaks_[chunk * chunk_keys + std::countr_zero(keys)]);
  return peak;
}

void for_each_range(const Problem& problem, std::span<const RowRange> ranges, bool for_budget,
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
    parallel_for(std::ssize(packed),
                 [&](Index i) { heads[i].pack(problem, packed[i].first, packed[i].second, for_budget); });
    // Last rows first: under a causal mask they are the longest, and the threads then finish together.
    parallel_for(end - begin, [&](Index i) { work(end - 1 - i, heads[head_of[end - begin - 1 - i]]); });
  }
}

}  // namespace attnparity
