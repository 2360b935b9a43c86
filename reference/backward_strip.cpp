#include "reference/backward_strip.hpp"

#include "reference/gradient_math.hpp"
#include "reference/row_math.hpp"

namespace attnparity {

void BackwardHead::pack(const Problem& problem, Index b, Index kv_head, bool with_fp32_forms) {
  const Index group = problem.shape().q_heads / problem.shape().kv_heads;
  forward.keys.pack(problem.k(), b, kv_head);
  forward.values.pack(problem.v(), b, kv_head);
  values.pack(problem.v(), b, kv_head);
  keys.pack(problem.k(), b, kv_head);
  queries.pack(problem.q(), b, kv_head * group, group);
  douts.pack(*problem.dout(), b, kv_head * group, group);
  if (!with_fp32_forms) return;
  for (PackedRows* rows : {&keys, &queries, &douts}) rows->add_fp32_forms();
}

void BackwardStrip::start(const Problem& problem, const NoiseModel& model, const BackwardHead& head,
                          const RowRange& range, bool find_flips, Index first_tile, Index end_tile) {
  model_ = &model;
  tanh_width_ = model.tanh_error * problem.terms().softcap.value_or(0);
  strip_.start(problem, model, head.forward, range, {0, first_tile, end_tile});
  if (strip_.chunks().empty()) find_flips = false;
  nudged_.resize(find_flips && model.replays_scores() ? 2 : 0);
  for (int i = 0; i < std::ssize(nudged_); ++i) {
    nudged_[i].start(problem, model, head.forward, range, {2 * i - 1, first_tile, end_tile});
  }
  douts_.reshape(range.count, problem.shape().value_dim);
  for (Index row = 0; row < range.count && !strip_.chunks().empty(); ++row) {
    problem.dout()->read({range.b, range.h, range.q_begin + row}, douts_.span(row));
  }
  dp_.reshape(range.count, strip_.columns());
  value_norms_.resize(strip_.columns());
  for (Index c = 0; c < std::ssize(strip_.chunks()); ++c) {
    multiply_small(douts_.view(), head.values.chunk(strip_.chunks()[c]), dp_.chunk(c));
    std::ranges::copy(head.values.norms(strip_.chunks()[c]), &value_norms_[c * chunk_keys]);
  }
}

PairRow BackwardStrip::finish(Index row, const QueryStats& stats) {
  flips_.assign(nudged_.empty() ? 0 : strip_.columns(), 0);
  for (Strip& nudged : nudged_) {
    nudged.weigh_against(row, stats.lse, stats.top);
    for (std::size_t j = 0; j < flips_.size(); ++j) {
      flips_[j] = std::max(flips_[j], std::abs(nudged.scores()[j] - strip_.scores()[j]));  // Hidden: NaN, so 0.
    }
  }
  std::span<const double> widths = strip_.score_widths();
  if (tanh_width_ > 0) {
    widths_.assign(widths.begin(), widths.end());
    for (std::size_t j = 0; j < widths.size(); ++j) {
      if (widths[j] > 0) widths_[j] += tanh_width_ * std::abs(strip_.tanh()[j]);
    }
    widths = widths_;
  }
  return {strip_.cells(row), dp_.span(row), strip_.scores(), widths, value_norms_, strip_.tanh(), flips_};
}

PairRow BackwardStrip::pairs(Index row, const QueryStats& stats) {
  strip_.weigh_against(row, stats.lse, stats.top);
  return finish(row, stats);
}

PairRow BackwardStrip::survey(Index row, QueryStats& stats) {
  const Strip::Softmax softmax = strip_.weigh(row);
  row_math::scale(strip_.cells(row), softmax.normaliser, strip_.cells(row));
  stats = {.keys = static_cast<double>(softmax.visible_keys), .lse = softmax.lse, .top = softmax.top};
  const PairRow pairs = finish(row, stats);
  if (softmax.visible_keys == 0) return pairs;
  stats.delta = gradient_math::delta(pairs);
  if (model_->z == 0) return pairs;
  double norm2 = 0;
  double peak = 0;
  for (const double x : dout(row)) {
    norm2 += x * x;
    peak = std::max(peak, std::abs(x));
  }
  stats.dp_width = dot_width(douts_.view().cols) * std::sqrt(norm2) + model_->operand_error * peak;
  find_errors(pairs, softmax.normaliser, stats);
  stats.weight_width += softmax.sink_p * softmax.sink_width;
  return pairs;
}

void BackwardStrip::find_errors(const PairRow& pairs, double largest_p, QueryStats& stats) const {
  const gradient_math::ErrorSums sums = gradient_math::error_sums(pairs, stats.delta);
  double flipped_mass = 0;
  double flipped_delta = 0;
  for (std::size_t j = 0; j < pairs.flips.size(); ++j) {
    if (pairs.flips[j] == 0) continue;
    const double moved = std::min(1.0, std::exp(pairs.scores[j] - stats.lse + pairs.flips[j]) - pairs.p[j]);
    flipped_mass += moved;
    flipped_delta += moved * std::abs(pairs.dp[j] - stats.delta);
  }
  const RowScale scale{stats.keys, std::abs(stats.lse) - std::log(largest_p), 0};
  stats.weight_width = sums.p_width;
  stats.weight_bias = lse_allowance(*model_, scale, 0) + flipped_mass;
  // A kernel may take delta as sum p dP, in n additions of fp32. Eager's backward has rounded both p and dP by then.
  const double relative = fp32_roundoff * stats.keys + 2 * model_->operand_error +
                          (model_->weights_normalised ? 2 * model_->weight_roundoff : 0);
  stats.delta_width = sums.p_width_residual + sums.p_width * std::abs(stats.delta) + stats.dp_width * sums.p_value_norm;
  stats.delta_bias = relative * sums.p_abs_dp + stats.weight_bias * std::abs(stats.delta) + flipped_delta;
}

}  // namespace attnparity
