#include "reference/strip.hpp"

#include <algorithm>
#include <bit>

namespace attnparity {

void Strip::start(const Problem& problem, const NoiseModel& model, const PackedHead& head, const RowRange& range,
                  const Options& options) {
  problem_ = &problem;
  model_ = &model;
  head_ = &head;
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
  select(problem, range, options.first_tile, options.end_tile > 0 ? options.end_tile : problem.mask().kv_tiles());
  if (!chunks().empty()) load_queries();

  cells_.reshape(rows(), columns());
  for (auto* buffer : {&key_norms_, &value_peaks_, &row_.scores, &row_.widths}) buffer->resize(columns());
  row_.b = range.b;
  row_.chunks = chunks();
  row_.key_norms = key_norms_;
  row_.visible.resize(chunks().size());
  row_.clear_details();
  softmaxes_.assign(rows(), {});
  const Index dim = problem.shape().head_dim;
  for (Index c = 0; c < std::ssize(chunks()); ++c) {
    const Index keys = used_keys(c);
    if (options.products.empty())
      multiply_small(queries_.view().block(0, 0, rows(), dim), scaled_keys(chunks()[c]).block(0, 0, dim, keys),
                     cells_.chunk(c).block(0, 0, rows(), keys));
    vector_math::scale(head.keys.norms(chunks()[c]), std::abs(key_factor_), {&key_norms_[c * chunk_keys], chunk_keys});
    std::ranges::copy(head.values.peaks(chunks()[c]), &value_peaks_[c * chunk_keys]);
  }
  std::ranges::copy(options.products, cells(0).begin());
  for (Index row = 0; row < rows(); ++row) std::ranges::fill(cells(row).subspan(used_columns()), 0);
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
                          (1 + 4 * fp32_roundoff * row_.arithmetic.nudge);
  if (operands != ScaledOperands::none) row_.arithmetic.scale = 1 / base;
  queries_.clear(rows(), round_up(dim, 16));
  dot_widths_.resize(rows());
  for (Index row = 0; row < rows(); ++row) {
    const std::span<double> query = queries_.span(row);
    problem_->q().read({range().b, range().head(row), range().query(row)}, query.first(dim));
    for (Index i = 0; i < dim && prescaled; ++i) query[i] = round_to(query[i] * prescale, model_->input);
    dot_widths_[row] = model_->dot_width * row_math::norm(query);
    // TF32's random part has the variance of a half-width operand_error * sqrt(sum q^2 k^2) at most.
    if (model_->operand_error > 0) dot_widths_[row] += model_->operand_error * row_math::peak(query);
  }
}

/// Valid until the next call.
MatrixView<const double> Strip::scaled_keys(Index chunk) {
  const MatrixView<const double> keys = head_->keys.chunk(chunk);
  if (key_factor_ == 1) return keys;
  keys_.resize(keys.rows * keys.stride_elems);
  vector_math::scale({keys.row(0), keys_.size()}, key_factor_ * (1 + 4 * fp32_roundoff * row_.arithmetic.nudge), keys_);
  vector_math::round_as_stored(keys_, model_->input, 0);
  return {keys_.data(), keys.rows, chunk_keys, keys.stride_elems};
}

/// Scores the row, and returns the number of keys that it sees.
Index Strip::mask_scores(Index row) {
  if (chunks().empty()) return 0;
  row_.h = range().head(row);
  row_.q_idx = range().query(row);
  row_.products = cells(row);
  row_.product_width = dot_widths_[row];
  for (Index c = 0; c < std::ssize(chunks()); ++c) row_.visible[c] = visible(row, c);
  program_.run(row_);
  Index visible_keys = 0;
  for (Index c = 0; c < std::ssize(chunks()); ++c) {
    set_visible(row, c, row_.visible[c]);
    visible_keys += ~visible(row, c) == 0 ? chunk_keys : std::popcount(visible(row, c));
    if (~visible(row, c) != 0) row_math::hide(visible(row, c), {&row_.scores[c * chunk_keys], chunk_keys});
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

double Strip::exponentiate(Index row, double offset) {
  return vector_math::exponentiate(std::span(row_.scores).first(used_columns()), offset, cells(row));
}

void Strip::add_softmax_widths(double lse) {
  row_math::add_softmax_width(std::span(row_.scores).first(used_columns()), lse, row_.widths);
  std::fill(row_.widths.begin() + used_columns(), row_.widths.end(), 0);
}

void Strip::weigh_against(Index row, double lse, double top) {
  const double offset = mask_scores(row) > 0 ? lse : 0;  // The LSE of a row without keys is -inf.
  round_distances(top, 0);
  exponentiate(row, offset);
  add_softmax_widths(offset);
}

Strip::Softmax Strip::weigh(Index row) {
  find_softmax(row);
  if (model_->z > 0) add_softmax_widths(softmaxes_[row].lse);
  return softmaxes_[row];
}

row_math::WeightSums Strip::weigh_into(Index row, float* p) {
  find_softmax(row);
  const Softmax& softmax = softmaxes_[row];
  return row_math::weight_factors(
      {cells(row).first(used_columns()), row_.scores, row_.widths, value_peaks_, softmax.normaliser, softmax.lse}, p);
}

void Strip::find_softmax(Index row) {
  Softmax& softmax = softmaxes_[row];
  softmax.visible_keys = mask_scores(row);
  double sink = problem_->terms().sinks ? problem_->terms().sinks->at({range().head(row)}) : -infinity;
  if (softmax.visible_keys == 0) {
    std::ranges::fill(cells(row), 0);
    std::ranges::fill(row_.scores, -infinity);
    softmax.lse = sink;
    return;
  }
  const double top = std::max(vector_math::largest(row_.scores), sink);
  softmax.top = top;
  sink = round_distances(top, sink);
  const double sink_weight = sink == -infinity ? 0 : std::exp(sink - top);
  const double sum = exponentiate(row, top) + sink_weight;
  softmax.lse = top + std::log(sum);
  softmax.normaliser = 1 / sum;
  softmax.sink_p = sink_weight / sum;
  if (softmax.sink_p > 0)
    softmax.sink_width = row_math::softmax_width * (std::abs(sink) + std::abs(sink - softmax.lse) + 2);
}

/// Half of what one chunk adds to the mean of the running sum, by the trapezoid rule.
void Strip::add_area(Index position) {
  for (Index row = 0; row < rows() && !area_.empty(); ++row) {
    const Softmax& softmax = softmaxes_[row];
    if (softmax.visible_keys == 0) continue;
    const double share = std::popcount(visible(row, position)) / (2.0 * static_cast<double>(softmax.visible_keys));
    const std::size_t channels = head_->values.channels();
    vector_math::add_scaled(out(row), share * softmax.normaliser, {&area_[row * channels], channels});
  }
}

void Strip::attend(Index reach_step) {
  const Index channels = head_->values.channels();
  const Index count = std::ssize(chunks());
  for (auto* buffer : {&out_, &low_, &high_}) {
    buffer->resize(rows() * channels);
    std::fill_n(buffer->data(), buffer->size(), 0.0);
  }
  area_.assign(reach_step > 0 && model_->measures_truncation ? out_.size() : 0, 0);
  for (Index row = 0; row < rows() && count > 0; ++row) drop(row, cells(row).data());
  // A longer product loads and stores the sums less often.
  const Index longest = reach_step > 0 ? std::min<Index>(reach_step, 4) : 4;
  for (Index first = 0, end = 0, last_reach = 0; first < count; first = end) {
    end = first + 1;
    while (end < std::min(first + longest, count) && chunks()[end] == chunks()[end - 1] + 1) ++end;
    const Index keys = std::min(end * chunk_keys, used_columns()) - first * chunk_keys;
    add_area(first);
    multiply_add(cells_.chunk(first).block(0, 0, rows(), keys),
                 head_->values.chunk(chunks()[first]).block(0, 0, keys, channels),
                 {out_.data(), rows(), channels, channels});
    add_area(first);
    if (reach_step == 0 || (end < count && end - last_reach < reach_step)) continue;
    row_math::widen_range(out_, low_, high_);
    last_reach = end;
  }
  vector_math::add_scaled(low_, -1, high_);
  for (Index row = 0; row < rows(); ++row) {
    for (auto* sums : {&out_, &high_}) {
      const std::span<double> own(&(*sums)[row * channels], channels);
      vector_math::scale(own, softmaxes_[row].normaliser, own);
    }
  }
  mark_non_finite_values();
}

void Strip::store(const Tensor& all_out, const Tensor& all_lse) const {
  const Shape& shape = problem_->shape();
  for (Index row = 0; row < rows(); ++row) {
    const Index number = range().number(shape, row);
    std::copy_n(out(row).data(), shape.value_dim, all_out.data<double>() + number * shape.value_dim);
    all_lse.data<double>()[number] = softmaxes_[row].lse;
  }
}

void Strip::mark_non_finite_values() {
  for (Index c = 0; c < std::ssize(chunks()); ++c) {
    for (const auto [key, channel] : head_->values.non_finite(chunks()[c])) {
      for (Index row = 0; row < rows(); ++row) {
        if (!sees(row, c * chunk_keys + key % chunk_keys)) continue;
        out_[row * head_->values.channels() + channel] = std::numeric_limits<double>::quiet_NaN();
      }
    }
  }
}

RowScale Strip::row_scale(Index row) const {
  return row_scale(row, row_math::largest_weighted(value_peaks_, cells(row)));
}

RowScale Strip::row_scale(Index row, double largest_value) const {
  const Softmax& softmax = softmaxes_[row];
  return {static_cast<double>(softmax.visible_keys), std::abs(softmax.lse) - std::log(softmax.normaliser),
          largest_value, softmax.sink_p};
}

}  // namespace attnparity
