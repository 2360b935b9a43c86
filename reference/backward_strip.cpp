#include "reference/backward_strip.hpp"

#include <numeric>

#include "reference/gradient_math.hpp"
#include "reference/jumps.hpp"
#include "reference/row_math.hpp"

namespace attnparity {

void BackwardHead::pack(const Problem& problem, Index b, Index kv_head, bool with_fp32) {
  const Index group = problem.shape().q_heads / problem.shape().kv_heads;
  forward.pack(problem, b, kv_head);
  values.pack(keys_in_use(problem, problem.v(), b), b, kv_head, value_factor(problem));
  keys.pack(keys_in_use(problem, problem.k(), b), b, kv_head);
  queries.pack(problem.q(), b, kv_head * group, group);
  douts.pack(*problem.dout(), b, kv_head * group, group);
  if (!with_fp32) return;
  for (PackedRows* rows : {&keys, &queries, &douts}) rows->add_fp32();
}

void BackwardStrip::start(const Problem& problem, const NoiseModel& model, const BackwardHead& head,
                          const RowRange& range, const Options& options) {
  model_ = &model;
  range_ = range;
  finds_flips_ = options.finds_flips;
  const Index first = options.first_tile;
  const Index end = options.end_tile;
  strip_.start(problem, model, head.forward, range,
               {.first_tile = first, .end_tile = end, .finds_details = true, .parameter = options.parameter});
  nudged_.resize(finds_flips_ && model.replay.any() && !strip_.chunks().empty() ? 2 : 0);
  for (int i = 0; i < std::ssize(nudged_); ++i)
    nudged_[i].start(problem, model, head.forward, range, {.nudge = 2 * i - 1, .first_tile = first, .end_tile = end});

  douts_.reshape(range.count, problem.shape().value_dim);
  for (Index row = 0; row < range.count && !strip_.chunks().empty(); ++row) {
    problem.dout()->read({range.b, range.h, range.query(row)}, douts_.span(row));
  }
  dp_.reshape(range.count, strip_.columns());
  value_norms_.resize(strip_.columns());
  for (Index c = 0; c < std::ssize(strip_.chunks()); ++c) {
    multiply_small(douts_.view(), head.values.chunk(strip_.chunks()[c]), dp_.chunk(c));
    std::ranges::copy(head.values.norms(strip_.chunks()[c]), &value_norms_[c * chunk_keys]);
    for (Index row = 0; row < range.count; ++row) strip_.drop(row, c, dp_.chunk(c).row(row));
  }
}

void BackwardStrip::find_moved(Index row, const QueryStats& stats) {
  const ScoreRow& scored = strip_.scored();
  const std::span<const double> p = strip_.cells(row);
  std::vector<Jump> jumps = scored.jumps;
  moved_.assign(strip_.columns(), 0);
  for (Strip& nudged : nudged_) {
    nudged.weigh_against(row, stats.lse, stats.top);
    add_flips(scored, nudged.scored(), moved_, jumps);
  }
  for (std::size_t j = 0; j < moved_.size(); ++j) {
    if (moved_[j] > 0) moved_[j] = std::min(1.0, std::exp(scored.scores[j] - stats.lse + moved_[j]) - p[j]);
  }
  for (const Jump& jump : jumps) {
    const MovedWeight weight(jump, p[jump.column], stats.keys > 0 ? stats.lse : jump.high);
    moved_[jump.column] = std::min(1.0, moved_[jump.column] + weight.size());
    lost_ += weight.lost;
  }
}

PairRow BackwardStrip::finish(Index row, const QueryStats& stats) {
  const ScoreRow& scored = strip_.scored();
  moved_.clear();
  lost_ = 0;
  if (finds_flips_ && !(nudged_.empty() && scored.jumps.empty())) find_moved(row, stats);
  std::span<const double> widths = scored.widths;
  if (!scored.approximations.empty()) {
    widths_.assign(widths.begin(), widths.end());
    for (std::size_t j = 0; j < widths.size(); ++j) {
      if (widths[j] > 0) widths_[j] += scored.approximations[j];
    }
    widths = widths_;
  }
  return {strip_.cells(row), dp_.span(row), scored.scores,       widths,
          value_norms_,      scored.slopes, scored.slope_widths, moved_};
}

double BackwardStrip::delta_shift(const Tensor& out, Index row, double delta) const {
  std::vector<double> values(dout(row).size());
  out.read({range_.b, range_.h, range_.query(row)}, values);
  const double shift = std::inner_product(values.begin(), values.end(), dout(row).begin(), 0.0) - delta;
  return std::isfinite(shift) ? shift : 0;
}

PairRow BackwardStrip::pairs(Index row, const QueryStats& stats) {
  strip_.weigh_against(row, stats.lse, stats.top);
  return finish(row, stats);
}

PairRow BackwardStrip::survey(Index row, QueryStats& stats) {
  const Strip::Softmax softmax = strip_.weigh(row);
  vector_math::scale(strip_.cells(row), softmax.normaliser, strip_.cells(row));
  stats = {.keys = static_cast<double>(softmax.visible_keys),
           .lse = softmax.lse,
           .top = softmax.top,
           .sink_p = softmax.sink_p,
           .sink_width = softmax.sink_width};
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
  stats.renormalisation = renormalisation(lost_);
  for (std::size_t j = 0; j < pairs.moved.size(); ++j) {
    if (pairs.moved[j] == 0) continue;
    const double moved = pairs.moved[j] * stats.renormalisation;
    flipped_mass += moved;
    flipped_delta += moved * std::abs(pairs.dp[j] - stats.delta);
  }
  const RowScale scale{stats.keys, std::abs(stats.lse) - std::log(largest_p), 0, stats.sink_p};
  stats.weight_width = sums.p_width;
  stats.weight_bias = lse_allowance(*model_, scale, 0, fp32_roundoff * stats.keys) + flipped_mass;
  // A kernel may take delta as sum p dP, in n additions of fp32. Eager's backward has rounded both p and dP by then.
  const double relative =
      fp32_roundoff * stats.keys + 2 * model_->operand_error +
      (model_->weights_normalised || model_->rounds_dp ? (model_->rounds_dropout ? 3 : 2) * model_->weight_roundoff
                                                       : 0);
  stats.delta_width = sums.p_width_residual + sums.p_width * std::abs(stats.delta) + stats.dp_width * sums.p_value_norm;
  stats.delta_bias =
      relative * sums.p_abs_dp + (stats.weight_bias + model_->gain_error) * std::abs(stats.delta) + flipped_delta;
}

}  // namespace attnparity
