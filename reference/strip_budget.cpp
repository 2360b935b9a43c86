#include "reference/strip_budget.hpp"

#include "framework/base/linalg/vectorised.hpp"
#include "reference/fp32_sums.hpp"
#include "reference/stored_sums.hpp"

namespace attnparity {

void StripBudget::run(const Problem& problem, const NoiseModel& model, const PackedHead& head, const RowRange& range,
                      Expectation& expectation) {
  model_ = &model;
  values_ = &head.values;
  expectation_ = &expectation;
  has_dropout_ = problem.dropout().has_value();
  value_dim_ = problem.shape().value_dim;
  is_pooled_ = expectation.rows[range.number(problem.shape())].is_pooled;
  strip_.start(problem, model, head, range);
  weigh_rows(problem.shape(), range);
  strip_.attend(is_pooled_ ? 1 : round_up(ceil_div(std::ssize(strip_.chunks()), 6), 4));
  strip_.store(expectation.centre, expectation.lse_centre);
  has_all_keys_ = is_pooled_ || !sum_heavy_keys();
  if (has_all_keys_) sum_all_keys();
  count_signs();
  for (Index row = 0; row < range.rows(); ++row) {
    rows_[row].scale.keys > 0 ? budget_row(row) : clear_row(row);
  }
  if (!is_pooled_) return;
  if (model.tests_tilt) find_tilts();
  if (model.weight_roundoff > 0) find_gain_sigmas();
  for (Index row = 0; row < range.rows() && model.stores_sums(); ++row) add_stored_gain(row);
}

void StripBudget::weigh_rows(const Shape& shape, const RowRange& range) {
  const Index used = strip_.used_columns();
  for (Scratch<float>* factors : {&p_, &p2_, &by_key_}) factors->reshape(range.rows(), strip_.columns());
  rows_.resize(range.rows());
  for (Index i = 0; i < range.rows(); ++i) {
    const row_math::WeightSums sums = strip_.weigh_into(i, p_.row(i));
    const ScoreRow& scored = strip_.scored();
    rows_[i] = {range.number(shape, i), strip_.row_scale(i, sums.largest_value), sums, 0};
    if (is_pooled_ && model_->tests_tilt) {
      rows_[i].tilt_sum = row_math::tilt_factors(p_.row(i), std::span(scored.scores).first(used), scored.early_tilts,
                                                 model_->input, by_key_.row(i));
    }
    for (const Scratch<float>* factors : {&p_, &by_key_}) strip_.drop(i, factors->row(i));
  }
}

/// Of one chunk of keys.
void StripBudget::add_product(const Scratch<float>& factors, Index position, Form form,
                              const Scratch<float>& sums) const {
  const Index keys = strip_.used_keys(position);
  multiply_add(factors.chunk(position).block(0, 0, std::ssize(rows_), keys),
               values_->fp32_chunk(strip_.chunks()[position]).block(0, 0, keys, values_->channels()), sums.view(),
               form);
}

ATTNPARITY_VECTORISED void StripBudget::sum_all_keys() {
  const Index used = strip_.used_columns();
  for (Index row = 0; row < std::ssize(rows_); ++row)
    std::transform(p_.row(row), p_.row(row) + used, p2_.row(row), [](float p) { return p * p; });
  for (Scratch<float>* sums : {&p_abs_v_, &p2_v_, &p2_v2_}) sums->clear(std::ssize(rows_), values_->channels());
  for (Index c = 0; c < std::ssize(strip_.chunks()); ++c) {
    add_product(p_, c, Form::absolute, p_abs_v_);
    add_product(p2_, c, Form::squared, p2_v2_);
    add_product(p2_, c, Form::plain, p2_v_);
  }
}

/// The sums over the keys whose p is over twice the mean, or over 3/4 of sum p^2. The others hold less than that much
/// of it: with unit-normal logits, a ninth of the keys hold 78%. Returns whether they may stand for the whole.
bool StripBudget::sum_heavy_keys() {
  constexpr Index block_chunks = 4;  // Whose values stay in the cache from row to row.
  const Index rows = std::ssize(rows_);
  const Index chunks = std::ssize(strip_.chunks());
  for (Index row = 0; row < rows; ++row) {  // What the largest |V| in every key would not allow, no sum will.
    const double most = largest_output(row) * std::sqrt(rows_[row].sums.p2) * rows_[row].scale.largest_value;
    if (row_math::peak(strip_.out(row)) > most) return false;
  }
  for (Scratch<float>* sums : {&p_abs_v_, &p2_v_, &p2_v2_}) sums->clear(rows, values_->channels());
  heavy_.resize(rows);
  for (Index first = 0; first < chunks; first += block_chunks) {
    const auto block = std::span(strip_.chunks()).subspan(first, std::min(block_chunks, chunks - first));
    const Index columns = std::min(block_chunks * chunk_keys, strip_.used_columns() - first * chunk_keys);
    for (Index row = 0; row < rows; ++row) {
      const double least = std::min(2 / rows_[row].scale.keys, 0.75 * rows_[row].sums.p2);
      selection::select_keys(p_.span(row).subspan(first * chunk_keys, columns), block, static_cast<float>(least),
                             heavy_[row]);
    }
    selection::sum_selected(
        heavy_,
        values_->fp32_chunk(block[0]).block(0, 0, (block.back() + 1 - block[0]) * chunk_keys, values_->channels()),
        p_abs_v_.view(), p2_v2_.view());
  }
  return outputs_are_small();
}

/// Over the root of sum p^2 v^2. A light key with a large value, or values that share a sign, would take the output
/// beyond z deviations of a sum with random signs. And the root of sum p^2 (v - o)^2, which is within |o| sqrt(sum p^2)
/// of that of sum p^2 v^2, must be known to a third.
double StripBudget::largest_output(Index row) const {
  return 1 / std::max(1 / model_->z, 3 * std::sqrt(rows_[row].sums.p2));
}

ATTNPARITY_VECTORISED bool StripBudget::outputs_are_small() const {
  for (Index row = 0; row < std::ssize(rows_); ++row) {
    const double* out = strip_.out(row).data();
    const float* p2_v2 = p2_v2_.row(row);
    const double factor = 1 / (largest_output(row) * values_->unit());
    Index large = 0;
    for (Index c = 0; c < value_dim_; ++c) large += (out[c] * factor) * (out[c] * factor) <= p2_v2[c] ? 0 : 1;
    if (large > 0) return false;
  }
  return true;
}

void StripBudget::count_signs() {
  signs_.assign(values_->channels(), 0);
  keys_in_signs_ = 0;
  for (Index c = 0; c < std::ssize(strip_.chunks()) && !has_dropout_; ++c) {
    std::uint64_t hidden = 0;
    for (Index row = 0; row < std::ssize(rows_); ++row) hidden |= ~strip_.visible(row, c);
    if (hidden != 0) continue;
    keys_in_signs_ += chunk_keys;
    vector_math::add_scaled({values_->sign_sums(strip_.chunks()[c]), signs_.size()}, 1, signs_);
  }
}

void StripBudget::clear_row(Index row) {
  for (BulkVector<float>* budget :
       {&expectation_->allowance, &expectation_->slack, &expectation_->sigma, &expectation_->running_mean}) {
    if (!budget->empty()) std::fill_n(&(*budget)[rows_[row].number * value_dim_], value_dim_, 0);
  }
}

ATTNPARITY_VECTORISED void StripBudget::budget_row(Index row) {
  const NoiseModel model = *model_;
  const Strip::Softmax& softmax = strip_.softmax(row);
  const row_math::WeightSums& sums = rows_[row].sums;
  const RowScale scale = rows_[row].scale;
  const double unit = values_->unit();
  const double u2 = model.weight_roundings * model.weight_roundoff * model.weight_roundoff;
  const StoredErrors stored(model, scale);
  const SumErrors summed(model, scale);
  const double sink_p2 = softmax.sink_p * softmax.sink_p;
  const double sink_moved = softmax.sink_p * std::min(softmax.sink_width, 1.0);
  const double width2 = (sums.p2_width2 + sink_moved * sink_moved) / (sums.p2 + sink_p2);  // One for all keys.
  RowExpectation& expected = expectation_->rows[rows_[row].number];
  expected.visible_keys = softmax.visible_keys;
  expected.largest_value = scale.largest_value;
  expected.lse_allowance = lse_allowance(model, scale, u2 / 3 * sums.p2, softmax_sum_error(model, scale, scale.keys)) +
                           lse_logit_reach(model) * (sums.p_width + sink_moved);

  const Index first = rows_[row].number * value_dim_;
  const double* out = strip_.out(row).data();
  const double* reach = strip_.reach(row).data();
  const double* signs = signs_.data();
  const float* p_abs_v = p_abs_v_.row(row);
  const float* p2_v2 = p2_v2_.row(row);
  float* p2_v = p2_v_.row(row);
  float* allowance = &expectation_->allowance[first];
  float* slack = &expectation_->slack[first];
  float* sigma = &expectation_->sigma[first];
  const double p2 = sums.p2;
  const double other_keys = scale.keys - keys_in_signs_;  // They are taken to have the other sign.
  const Index dim = value_dim_;
  // The most that Cauchy-Schwarz allows, which leaves the least about the output.
  for (Index c = 0; c < dim && !has_all_keys_; ++c)
    p2_v[c] = std::copysign(std::sqrt(static_cast<float>(p2) * p2_v2[c]), static_cast<float>(out[c]));
  const auto fill = [&](bool stores) {
#pragma GCC ivdep
    for (Index c = 0; c < dim; ++c) {
      const double o = out[c];
      const ValueSums values{p_abs_v[c] * unit, p2_v2[c] * unit * unit, reach[c],
                             std::max(0.0, std::abs(signs[c]) - other_keys)};
      const double centred = std::max(0.0, values.square - o * (2 * unit * p2_v[c] - o * p2));
      const double with_sink = centred + sink_p2 * o * o;
      const double accumulator2 = o * o + values.square;
      const ElementTerms terms{
          .weights_variance = u2 / 3 * std::max(values.square, centred),
          .weights_worst_case = model.weight_roundings * model.weight_roundoff * values.magnitude,
          .stored_variance = stored.largest_variance(values, o),
          .stored_worst_case = stored.worst_case(values, o),
          .exp_variance = model.exp_error * model.exp_error / 2 * with_sink,
          .other_variance = width2 / 3 * with_sink + summed.variance(values, scale.keys * (accumulator2 + o * o)),
          .coherent = summed.coherent(values) + stored.coherent(o)};
      const ElementBudget budget = element_budget(model, terms, stores);
      allowance[c] = static_cast<float>(budget.allowance);
      slack[c] = static_cast<float>(budget.slack);
      sigma[c] = static_cast<float>(
          std::sqrt(stores ? terms.weights_variance + stored.variance(values, o) : terms.weights_variance));
    }
  };
  model.stores_sums() ? fill(true) : fill(false);
  if (model.measures_truncation) std::copy_n(strip_.running_mean(row).data(), dim, &expectation_->running_mean[first]);
}

ATTNPARITY_VECTORISED void StripBudget::find_tilts() {
  by_channel_.clear(std::ssize(rows_), values_->channels());
  for (Index c = 0; c < std::ssize(strip_.chunks()); ++c) add_product(by_key_, c, Form::plain, by_channel_);
  const double unit = values_->unit();
  for (Index row = 0; row < std::ssize(rows_); ++row) {
    float* tilt = &expectation_->score_tilt[rows_[row].number * value_dim_];
    const float* tilt_v = by_channel_.row(row);
    const double* out = strip_.out(row).data();
    const double tilt_sum = rows_[row].tilt_sum;
    for (Index c = 0; c < value_dim_; ++c) tilt[c] = static_cast<float>(tilt_v[c] * unit - tilt_sum * out[c]);
  }
}

/// Times u, and for values in their unit. Returns their product with the output.
ATTNPARITY_VECTORISED double StripBudget::set_gain_weights(Index row, float* weights) const {
  const FloatFormat input = model_->input;
  const double factor = values_->unit() * model_->weight_roundoff;
  const double* out = strip_.out(row).data();
  const float* sigma = &expectation_->sigma[rows_[row].number * value_dim_];
  const float* slack = &expectation_->slack[rows_[row].number * value_dim_];
  const Index dim = value_dim_;
  double centre = 0;
#pragma omp simd reduction(+ : centre)
  for (Index c = 0; c < dim; ++c) {
    weights[c] = static_cast<float>(gain_weight(out[c], sigma[c], slack[c], input) * factor);
    centre += weights[c] * out[c];
  }
  return centre / values_->unit();
}

/// All channels of a row share each weight's rounding error, so their errors are correlated as V's channels are.
void StripBudget::find_gain_sigmas() {
  const Index count = std::ssize(rows_);
  const Index channels = values_->channels();
  by_channel_.clear(count, channels);
  std::vector<double> centres(count);
  for (Index i = 0; i < count; ++i) centres[i] = set_gain_weights(i, by_channel_.row(i));
  for (Index c = 0; c < std::ssize(strip_.chunks()); ++c) {
    const Index keys = strip_.used_keys(c);
    transposed_.reshape(channels, keys);
    transpose(values_->fp32_chunk(strip_.chunks()[c]).block(0, 0, keys, channels), transposed_.view());
    multiply_small(by_channel_.view(), transposed_.view(), by_key_.chunk(c).block(0, 0, count, keys));
  }
  for (Index i = 0; i < count; ++i) {
    const Row& row = rows_[i];
    const auto [first, second] = row_math::moments(p2_.span(i).first(strip_.used_columns()), by_key_.row(i));
    const double centred = second - centres[i] * (2 * first - centres[i] * row.sums.p2);
    const double sigma = std::sqrt(std::max(second, centred) / 3);
    expectation_->rows[row.number].gain_sigma = std::isfinite(sigma) ? sigma : 0;
  }
}

/// Stored sums err in each channel alone, or by one factor of the whole row.
void StripBudget::add_stored_gain(Index row) {
  if (rows_[row].scale.keys == 0) return;
  double alone = 0;
  double together = 0;
  for (Index c = 0, i = rows_[row].number * value_dim_; c < value_dim_; ++c, ++i) {
    const double o = strip_.out(row)[c];
    const double weight = gain_weight(o, expectation_->sigma[i], expectation_->slack[i], model_->input);
    alone += std::pow(weight * expectation_->sigma[i], 2);
    together += weight * o;
  }
  double& sigma = expectation_->rows[rows_[row].number].gain_sigma;
  const double gain_variance = stored_gain(*model_, rows_[row].scale).width2 / 3;
  sigma = std::sqrt(std::max(sigma * sigma, alone) + together * together * gain_variance);
}

}  // namespace attnparity
