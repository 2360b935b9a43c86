#include "reference/strip.hpp"

#include <algorithm>
#include <array>
#include <bit>

#include "reference/row_math.hpp"

namespace attnparity {
namespace {

constexpr double e = fp32_roundoff;
/// Of |s| + |s - lse| + 2: a score is rounded twice, so is its distance from the maximum, and exp is good to 4e.
constexpr double softmax_width = 2 * e;

std::uint64_t lowest_bits(Index count) {
  return count >= 64 ? ~std::uint64_t{0} : (std::uint64_t{1} << std::max<Index>(count, 0)) - 1;
}

}  // namespace

void Strip::start(const Problem& problem, const NoiseModel& model, const PackedHead& head, const RowRange& range,
                  const Options& options) {
  problem_ = &problem;
  model_ = &model;
  head_ = &head;
  range_ = range;
  nudge_ = options.nudge;
  chunks_.clear();
  visible_.clear();
  select_chunks(options.first_tile, options.end_tile > 0 ? options.end_tile : problem.mask().kv_tiles());
  if (!chunks_.empty()) load_queries();

  cells_.reshape(range.count, columns());
  tanh_.clear();
  for (auto* buffer : {&key_norms_, &value_peaks_, &scores_, &widths_}) buffer->resize(columns());
  softmaxes_.assign(range.count, {});
  const Index dim = problem.shape().head_dim;
  for (Index c = 0; c < std::ssize(chunks_); ++c) {
    multiply_small({queries_.data(), range.count, dim, dim}, head.keys.chunk(chunks_[c]), cells_.chunk(c));
    std::ranges::copy(head.keys.norms(chunks_[c]), &key_norms_[c * chunk_keys]);
    std::ranges::copy(head.values.peaks(chunks_[c]), &value_peaks_[c * chunk_keys]);
  }
}

/// Halves the run of tiles until the mask proves it empty or one tile is left, so long hidden runs cost little.
void Strip::select_chunks(Index first_tile, Index end_tile) {
  const Mask& mask = problem_->mask();
  const auto& [b, h, q_begin, count] = range_;
  const Index kv_len = mask.shape().kv_len;
  if (end_tile - first_tile > 1) {
    const MaskRegion region{
        b, h, q_begin, q_begin + count, first_tile * mask_tile, std::min(end_tile * mask_tile, kv_len)};
    if (mask.rule().bound(region) == Coverage::empty) return;
    select_chunks(first_tile, (first_tile + end_tile) / 2);
    select_chunks((first_tile + end_tile) / 2, end_tile);
    return;
  }
  const Coverage coverage = mask.tile(b, h, q_begin / mask_tile, first_tile, tile_bits_);
  if (coverage == Coverage::empty) return;
  for (Index word = 0; word < mask_tile / chunk_keys; ++word) {
    const Index chunk = first_tile * (mask_tile / chunk_keys) + word;
    std::uint64_t seen = 0;
    for (Index row = 0; row < count; ++row) {
      seen |= visible_.emplace_back(coverage == Coverage::full ? lowest_bits(kv_len - chunk * chunk_keys)
                                                               : tile_bits_.rows[q_begin % mask_tile + row][word]);
    }
    if (seen != 0) chunks_.push_back(chunk);
    visible_.resize(chunks_.size() * count);
  }
}

void Strip::load_queries() {
  const Index dim = problem_->shape().head_dim;
  const double base = model_->replay == ScoreReplay::query_log2 ? std::numbers::log2e : 1;
  const bool prescaled = model_->scales_query();
  // Kernels apply scale and log2(e) one after the other, or as one constant: up to four fp32 roundings.
  const double prescale = problem_->scale() * base * (1 + 4 * e * nudge_);
  scale_ = prescaled ? 1 / base : problem_->scale();
  queries_.resize(range_.count * dim);
  dot_widths_.resize(range_.count);
  for (Index row = 0; row < range_.count; ++row) {
    const std::span<double> query(&queries_[row * dim], dim);
    problem_->q().read({range_.b, range_.h, range_.q_begin + row}, query);
    double norm2 = 0;
    double peak = 0;
    for (double& x : query) {
      if (prescaled) x = round_to(x * prescale, model_->input);
      norm2 += x * x;
      peak = std::max(peak, std::abs(x));
    }
    // TF32's random part has the variance of a half-width operand_error * sqrt(sum q^2 k^2) at most.
    dot_widths_[row] = model_->dot_width * std::sqrt(norm2) + model_->operand_error * peak;
  }
}

void Strip::score(Index row) {
  const double cap = problem_->terms().softcap.value_or(1);
  row_math::scale(cells(row), scale_ / cap, scores_);
  row_math::scale(key_norms_, dot_widths_[row] * std::abs(scale_) / cap, widths_);
  if (model_->operand_error > 0) {  // Cutting to TF32 shrinks both operands of every product.
    for (Index i = 0; i < columns(); ++i) widths_[i] += 2 * model_->operand_error * std::abs(scores_[i]);
  }
  if (problem_->terms().softcap) {
    // A tanh built as 2 sigmoid(2x) - 1 is off by 4e however small it is.
    row_math::tanh_with_width(scores_, widths_, 4 * e);
    tanh_ = scores_;
    row_math::scale(scores_, cap, scores_);
    row_math::scale(widths_, cap, widths_);
  }
  add_bias(row);
}

/// Every error of fp32 is lost in the next rounding, or flips it; the nudge finds those that may flip.
void Strip::replay_eager_scores(Index row) {
  const auto times = [&](double factor) {
    row_math::scale(scores_, factor, scores_);
    row_math::round_as_stored(scores_, model_->input, 2 * e * nudge_);  // Or a division by 1 / factor.
  };
  std::ranges::copy(cells(row), scores_.begin());
  row_math::add_scaled(key_norms_, std::copysign(model_->half_widths() * dot_widths_[row], scale_) * nudge_, scores_);
  if (model_->replay != ScoreReplay::fused_product) row_math::round_as_stored(scores_, model_->input, 0);
  if (model_->replay == ScoreReplay::fused_product && !problem_->terms().softcap) {
    row_math::scale(scores_, scale_, scores_);
  } else {
    times(round_to(scale_, fp32_format));
  }
  if (const auto cap = problem_->terms().softcap) {
    times(1 / *cap);
    row_math::tanh_with_width(scores_, widths_, 0);
    row_math::round_as_stored(scores_, model_->input, 4 * e * nudge_);  // CUDA's tanhf is good to 2 ulp.
    tanh_ = scores_;
    times(*cap);
  }
  add_bias(row);
  row_math::round_as_stored(scores_, model_->input, 0);
  std::ranges::fill(widths_, 0);
}

void Strip::add_bias(Index row) {
  const ScoreTerms& terms = problem_->terms();
  if (!terms.bias && !terms.alibi_slopes) return;
  const Shape& shape = problem_->shape();
  const Index q_idx = range_.q_begin + row;
  const double slope = terms.alibi_slopes ? terms.alibi_slopes->at({range_.b, range_.h}) : 0;
  std::array<double, chunk_keys> bias{};
  for (Index column = 0; column < columns(); column += chunk_keys) {
    const Index first = key_at(column);
    const Index count = std::min(chunk_keys, shape.kv_len - first);
    if (terms.bias) terms.bias->read({range_.b, range_.h, q_idx, first}, std::span(bias).first(count));
    for (Index j = 0; j < count; ++j) {
      const Index distance = std::abs(q_idx + shape.kv_len - shape.q_len - (first + j));
      const double alibi = slope * static_cast<double>(distance);
      const double added = bias[j] - alibi;
      // The term is scaled and added, and the score that it joins may be as large. Causal kernels add slope * key
      // index instead of the distance, which differs by a constant of the row.
      const double width = 4 * e * (std::abs(bias[j]) + std::abs(slope) * std::max(distance, first + j));
      const bool uncertain =
          nudge_ != 0 && (round_to(alibi, fp32_format) != alibi || round_to(added, fp32_format) != added);
      scores_[column + j] += uncertain ? added + nudge_ * width : added;
      widths_[column + j] += width;
    }
  }
}

/// Scores the row, and returns the number of keys that it sees.
Index Strip::mask_scores(Index row) {
  if (chunks_.empty()) return 0;
  if (model_->rounds_scores()) {
    replay_eager_scores(row);
  } else {
    score(row);
  }
  Index visible_keys = 0;
  for (Index c = 0; c < std::ssize(chunks_); ++c) {
    visible_keys += ~visible(row, c) == 0 ? chunk_keys : std::popcount(visible(row, c));
    for (std::uint64_t hidden = ~visible(row, c); hidden != 0; hidden &= hidden - 1) {
      scores_[c * chunk_keys + std::countr_zero(hidden)] = -infinity;
    }
  }
  return visible_keys;
}

/// Where the model replays that, rounds each score's distance from `top`. Returns the sink's score, treated alike.
double Strip::round_distances(double top, double sink) {
  if (model_->replay != ScoreReplay::stepwise_shifted) return sink;
  const auto rounded = [&](double score) { return top + round_to(score - top, model_->input); };
  std::ranges::transform(scores_, scores_.begin(), rounded);
  return rounded(sink);
}

void Strip::weigh_against(Index row, double lse, double top) {
  const double offset = mask_scores(row) > 0 ? lse : 0;  // The LSE of a row without keys is -inf.
  round_distances(top, 0);
  row_math::exponentiate(scores_, offset, cells(row));
  row_math::add_softmax_width(scores_, offset, softmax_width, widths_);
}

Strip::Softmax Strip::weigh(Index row) {
  Softmax& softmax = softmaxes_[row];
  softmax.visible_keys = mask_scores(row);
  double sink = problem_->terms().sinks ? problem_->terms().sinks->at({range_.h}) : -infinity;
  if (softmax.visible_keys == 0) {
    std::ranges::fill(cells(row), 0);
    std::ranges::fill(widths_, 0);
    softmax.lse = sink;
    return softmax;
  }
  const double top = std::max(row_math::largest(scores_), sink);
  softmax.top = top;
  sink = round_distances(top, sink);
  const double sum = row_math::exponentiate(scores_, top, cells(row)) + std::exp(sink - top);
  softmax.lse = top + std::log(sum);
  softmax.normaliser = 1 / sum;
  softmax.sink_p = std::exp(sink - top) / sum;
  if (model_->z > 0) row_math::add_softmax_width(scores_, softmax.lse, softmax_width, widths_);
  if (softmax.sink_p > 0) softmax.sink_width = softmax_width * (std::abs(sink) + std::abs(sink - softmax.lse) + 2);
  return softmax;
}

void Strip::attend(bool track_reach) {
  const Index channels = head_->values.channels();
  for (auto* buffer : {&out_, &low_, &high_}) buffer->assign(range_.count * channels, 0);
  for (Index c = 0; c < std::ssize(chunks_); ++c) {
    multiply_add(cells_.chunk(c), head_->values.chunk(chunks_[c]), {out_.data(), range_.count, channels, channels});
    if (track_reach) row_math::widen_range(out_, low_, high_);
  }
  for (Index row = 0; row < range_.count; ++row) {
    for (Index i = row * channels; i < (row + 1) * channels; ++i) {
      out_[i] *= softmaxes_[row].normaliser;
      high_[i] = (high_[i] - low_[i]) * softmaxes_[row].normaliser;
    }
  }
  mark_non_finite_values();
}

void Strip::mark_non_finite_values() {
  for (Index c = 0; c < std::ssize(chunks_); ++c) {
    for (const auto [key, channel] : head_->values.non_finite(chunks_[c])) {
      for (Index row = 0; row < range_.count; ++row) {
        if (((visible(row, c) >> (key % chunk_keys)) & 1) == 0) continue;
        out_[row * head_->values.channels() + channel] = std::numeric_limits<double>::quiet_NaN();
      }
    }
  }
}

RowScale Strip::row_scale(Index row) const {
  const Softmax& softmax = softmaxes_[row];
  return {static_cast<double>(softmax.visible_keys), std::abs(softmax.lse) - std::log(softmax.normaliser),
          row_math::largest_weighted(value_peaks_, cells(row))};
}

}  // namespace attnparity
