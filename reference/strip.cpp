#include "reference/strip.hpp"

#include <algorithm>
#include <bit>

#include "framework/base/core/error.hpp"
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
  program_ = ScoreProgram(problem);
  row_.arithmetic = {.input = model.input,
                     .operand_error = model.operand_error,
                     .tanh_error = model.tanh_error,
                     .reach = model.half_widths(),
                     .stored = model.replay.stored,
                     .rounds_backward = model.rounds_backward_steps,
                     .nudge = options.nudge,
                     .finds_details = options.finds_details,
                     .finds_tilts = model.tests_tilt && model.tanh_error > 0,
                     .parameter = options.parameter};
  chunks_.clear();
  visible_.clear();
  select_chunks(options.first_tile, options.end_tile > 0 ? options.end_tile : problem.mask().kv_tiles());
  if (!chunks_.empty()) load_queries();
  load_dropout();

  cells_.reshape(range.count, columns());
  for (auto* buffer : {&key_norms_, &value_peaks_, &row_.scores, &row_.widths}) buffer->resize(columns());
  row_.b = range.b;
  row_.h = range.h;
  row_.chunks = chunks_;
  row_.key_norms = key_norms_;
  row_.visible.resize(chunks_.size());
  row_.clear_details();
  softmaxes_.assign(range.count, {});
  const Index dim = problem.shape().head_dim;
  for (Index c = 0; c < std::ssize(chunks_); ++c) {
    multiply_small({queries_.data(), range.count, dim, dim}, scaled_keys(chunks_[c]), cells_.chunk(c));
    vector_math::scale(head.keys.norms(chunks_[c]), std::abs(key_factor_), {&key_norms_[c * chunk_keys], chunk_keys});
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
  const ScaledOperands operands = model_->replay.operands;
  const double scale = problem_->scale();
  const double base = operands == ScaledOperands::query_log2 ? std::numbers::log2e : 1;
  key_factor_ = operands == ScaledOperands::keys   ? scale
                : operands == ScaledOperands::both ? std::sqrt(std::abs(scale))
                                                   : 1;
  const bool prescaled = operands != ScaledOperands::none && operands != ScaledOperands::keys;
  // Kernels apply scale and log2(e) one after the other, or as one constant: up to four fp32 roundings.
  const double prescale = (operands == ScaledOperands::both ? std::copysign(key_factor_, scale) : scale * base) *
                          (1 + 4 * e * row_.arithmetic.nudge);
  if (operands != ScaledOperands::none) row_.arithmetic.scale = 1 / base;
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

void Strip::load_dropout() {
  dropped_.clear();
  if (!problem_->dropout()) return;
  const std::optional<Tensor>& kept = problem_->dropout()->kept;
  if (!kept) throw InputError("a call with dropout needs its mask");
  for (const Index chunk : chunks_) {
    const Index keys = std::min(chunk_keys, kept->size(3) - chunk * chunk_keys);
    for (Index row = 0; row < range_.count; ++row) {
      const std::uint8_t* first = kept->data<std::uint8_t>() +
                                  kept->offset_elems({range_.b, range_.h, range_.q_begin + row, chunk * chunk_keys});
      std::uint64_t& word = dropped_.emplace_back(0);
      for (Index j = 0; j < keys; ++j) word |= std::uint64_t{first[j * kept->stride(3)] == 0} << j;
    }
  }
}

/// Valid until the next call.
MatrixView<const double> Strip::scaled_keys(Index chunk) {
  const MatrixView<const double> keys = head_->keys.chunk(chunk);
  if (key_factor_ == 1) return keys;
  keys_.resize(keys.rows * chunk_keys);
  vector_math::scale({keys.row(0), keys_.size()}, key_factor_ * (1 + 4 * e * row_.arithmetic.nudge), keys_);
  vector_math::round_as_stored(keys_, model_->input, 0);
  return {keys_.data(), keys.rows, chunk_keys, chunk_keys};
}

/// Scores the row, and returns the number of keys that it sees.
Index Strip::mask_scores(Index row) {
  if (chunks_.empty()) return 0;
  row_.q_idx = range_.q_begin + row;
  row_.products = cells(row);
  row_.product_width = dot_widths_[row];
  for (Index c = 0; c < std::ssize(chunks_); ++c) row_.visible[c] = visible(row, c);
  program_.run(row_);
  Index visible_keys = 0;
  for (Index c = 0; c < std::ssize(chunks_); ++c) {
    visible_[c * range_.count + row] = row_.visible[c];
    visible_keys += ~visible(row, c) == 0 ? chunk_keys : std::popcount(visible(row, c));
    for (std::uint64_t hidden = ~visible(row, c); hidden != 0; hidden &= hidden - 1) {
      row_.scores[c * chunk_keys + std::countr_zero(hidden)] = -infinity;
    }
  }
  return visible_keys;
}

/// Where the model replays that, rounds each score's distance from `top`. Returns the sink's score, treated alike.
double Strip::round_distances(double top, double sink) {
  if (!model_->replay.stored.shifted) return sink;
  const auto rounded = [&](double score) { return top + round_to(score - top, model_->input); };
  std::ranges::transform(row_.scores, row_.scores.begin(), rounded);
  return rounded(sink);
}

void Strip::weigh_against(Index row, double lse, double top) {
  const double offset = mask_scores(row) > 0 ? lse : 0;  // The LSE of a row without keys is -inf.
  round_distances(top, 0);
  row_math::exponentiate(row_.scores, offset, cells(row));
  row_math::add_softmax_width(row_.scores, offset, softmax_width, row_.widths);
}

Strip::Softmax Strip::weigh(Index row) {
  Softmax& softmax = softmaxes_[row];
  softmax.visible_keys = mask_scores(row);
  double sink = problem_->terms().sinks ? problem_->terms().sinks->at({range_.h}) : -infinity;
  if (softmax.visible_keys == 0) {
    std::ranges::fill(cells(row), 0);
    std::ranges::fill(row_.widths, 0);
    softmax.lse = sink;
    return softmax;
  }
  const double top = std::max(row_math::largest(row_.scores), sink);
  softmax.top = top;
  sink = round_distances(top, sink);
  const double sum = row_math::exponentiate(row_.scores, top, cells(row)) + std::exp(sink - top);
  softmax.lse = top + std::log(sum);
  softmax.normaliser = 1 / sum;
  softmax.sink_p = std::exp(sink - top) / sum;
  if (model_->z > 0) row_math::add_softmax_width(row_.scores, softmax.lse, softmax_width, row_.widths);
  if (softmax.sink_p > 0) softmax.sink_width = softmax_width * (std::abs(sink) + std::abs(sink - softmax.lse) + 2);
  return softmax;
}

/// Half of what one chunk adds to the mean of the running sum, by the trapezoid rule.
void Strip::add_area(Index position) {
  for (Index row = 0; row < range_.count && !area_.empty(); ++row) {
    const Softmax& softmax = softmaxes_[row];
    if (softmax.visible_keys == 0) continue;
    const double share = std::popcount(visible(row, position)) / (2.0 * static_cast<double>(softmax.visible_keys));
    const std::size_t channels = head_->values.channels();
    vector_math::add_scaled(out(row), share * softmax.normaliser, {&area_[row * channels], channels});
  }
}

void Strip::attend(bool track_reach) {
  const Index channels = head_->values.channels();
  for (auto* buffer : {&out_, &low_, &high_}) buffer->assign(range_.count * channels, 0);
  area_.assign(track_reach && model_->measures_truncation ? out_.size() : 0, 0);
  for (Index row = 0; row < range_.count && !chunks_.empty(); ++row) drop(row, cells(row).data());
  for (Index c = 0; c < std::ssize(chunks_); ++c) {
    add_area(c);
    multiply_add(cells_.chunk(c), head_->values.chunk(chunks_[c]), {out_.data(), range_.count, channels, channels});
    if (track_reach) row_math::widen_range(out_, low_, high_);
    add_area(c);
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
          row_math::largest_weighted(value_peaks_, cells(row)), softmax.sink_p};
}

void add_flips(const ScoreRow& row, const ScoreRow& nudged, std::span<double> flips, std::vector<Jump>& jumps) {
  for (Index j = 0; j < row.columns(); ++j) {
    const auto [low, high] = std::minmax(row.scores[j], nudged.scores[j]);
    if (low > -infinity) {
      flips[j] = std::max(flips[j], high - low);
    } else if (high > -infinity) {
      jumps.push_back({j, low, high});
    }
  }
}

}  // namespace attnparity
