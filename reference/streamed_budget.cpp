#include "reference/streamed_budget.hpp"

#include "framework/base/linalg/vectorised.hpp"
#include "reference/fp32_sums.hpp"
#include "reference/row_math.hpp"
#include "reference/scratch.hpp"
#include "reference/stored_sums.hpp"
#include "reference/strip.hpp"

namespace attnparity {
namespace {

void store_outputs(const Strip& strip, const RowRange& range, const Tensor& out) {
  for (Index row = 0; row < range.count; ++row) {
    std::copy_n(strip.out(row).data(), out.size(3),
                out.data<double>() + out.offset_elems({range.b, range.h, range.q_begin + row}));
  }
}

/// The budgets of one strip. The sums over keys are fp32 matrix products: a budget needs few digits.
class StripBudget {
 public:
  void run(const Problem& problem, const NoiseModel& model, const PackedHead& head, const RowRange& range,
           Expectation& expectation) {
    model_ = &model;
    head_ = &head;
    expectation_ = &expectation;
    has_dropout_ = problem.dropout().has_value();
    rows_ = range.count;
    first_row_ = range.first_row(problem.shape());
    value_dim_ = problem.shape().value_dim;
    strip_.start(problem, model, head, range);
    weigh_rows();
    strip_.attend(true);
    store_outputs(strip_, range, expectation.centre);
    sum_over_keys();
    gain_weights_.clear(rows_, head.values.channels());
    for (Index row = 0; row < rows_; ++row) {
      if (softmaxes_[row].visible_keys > 0) budget_row(row);
    }
    if (model.weight_roundoff > 0) find_gain_sigmas();
    for (Index row = 0; row < rows_ && model.stores_sums(); ++row) add_stored_gain(row);
  }

 private:
  void weigh_rows() {
    for (Scratch<float>* factor : {&p_, &p2_, &tilt_}) factor->reshape(rows_, strip_.columns());
    softmaxes_.resize(rows_);
    row_scales_.resize(rows_);
    weight_sums_.resize(rows_);
    for (Index row = 0; row < rows_; ++row) {
      softmaxes_[row] = strip_.weigh(row);
      row_scales_[row] = strip_.row_scale(row);  // Now, while the row is in the cache.
      expectation_->lse_centre.data<double>()[first_row_ + row] = softmaxes_[row].lse;
      weight_sums_[row] = row_math::weight_factors(
          strip_.cells(row), softmaxes_[row].normaliser, strip_.scored().scores, strip_.scored().widths,
          strip_.scored().early_tilts, model_->input, {p_.row(row), p2_.row(row), tilt_.row(row)});
      for (const Scratch<float>* factor : {&p_, &p2_, &tilt_}) strip_.drop(row, factor->row(row));
    }
  }

  /// Valid until the next call.
  Fp32Chunk fp32_values(Index chunk) {
    const PackedRows& values = head_->values;
    if (!values.fp32_forms().empty()) return values.fp32_forms().chunk(chunk);
    one_chunk_.resize(1, values.channels());
    one_chunk_.fill(0, values.chunk(chunk), values.unit());
    return one_chunk_.chunk(0);
  }

  void sum_over_keys() {
    for (Scratch<float>* sum : {&p_abs_v_, &p2_v_, &p2_v2_, &tilt_v_}) sum->clear(rows_, head_->values.channels());
    signs_.assign(value_dim_, 0);
    keys_in_signs_ = 0;
    for (Index c = 0; c < std::ssize(strip_.chunks()); ++c) {
      const Index chunk = strip_.chunks()[c];
      const Fp32Chunk values = fp32_values(chunk);
      multiply_add(p_.chunk(c), values.absolute, p_abs_v_.view());
      multiply_add(p2_.chunk(c), values.squared, p2_v2_.view());
      multiply_add(p2_.chunk(c), values.linear, p2_v_.view());
      if (!expectation_->score_tilt.empty()) multiply_add(tilt_.chunk(c), values.linear, tilt_v_.view());
      std::uint64_t hidden = 0;
      for (Index row = 0; row < rows_; ++row) hidden |= ~strip_.visible(row, c);
      if (hidden != 0 || has_dropout_) continue;
      keys_in_signs_ += chunk_keys;
      for (Index channel = 0; channel < value_dim_; ++channel)
        signs_[channel] += head_->values.sign_sums(chunk)[channel];
    }
  }

  ATTNPARITY_VECTORISED void budget_row(Index row) {
    const NoiseModel model = *model_;
    const Strip::Softmax& softmax = softmaxes_[row];
    const row_math::WeightSums& sums = weight_sums_[row];
    const RowScale scale = row_scales_[row];
    const double unit = head_->values.unit();
    const double u2 = model.weight_roundings * model.weight_roundoff * model.weight_roundoff;
    const StoredErrors stored(model, scale);
    const SumErrors summed(model, scale);
    const double sink_p2 = softmax.sink_p * softmax.sink_p;
    const double sink_moved = softmax.sink_p * std::min(softmax.sink_width, 1.0);
    const double width2 = (sums.p2_width2 + sink_moved * sink_moved) / (sums.p2 + sink_p2);  // One for all keys.
    expectation_->rows[first_row_ + row] = {
        .visible_keys = softmax.visible_keys,
        .largest_value = scale.largest_value,
        .lse_allowance = lse_allowance(model, scale, u2 / 3 * sums.p2, softmax_sum_error(model, scale, scale.keys)) +
                         lse_logit_reach(model) * (sums.p_width + sink_moved)};

    const Index first = (first_row_ + row) * value_dim_;
    const double* out = strip_.out(row).data();
    const double* reach = strip_.reach(row).data();
    const double* signs = signs_.data();
    const float* p_abs_v = p_abs_v_.row(row);
    const float* p2_v = p2_v_.row(row);
    const float* p2_v2 = p2_v2_.row(row);
    float* allowance = &expectation_->allowance[first];
    float* slack = &expectation_->slack[first];
    float* sigma = &expectation_->sigma[first];
    float* gain_weights = gain_weights_.row(row);
    const double p2 = sums.p2;
    const double other_keys = scale.keys - keys_in_signs_;  // They are taken to have the other sign.
    const Index dim = value_dim_;
#pragma GCC ivdep
    for (Index c = 0; c < dim; ++c) {
      const double o = out[c];
      const ValueSums values{p_abs_v[c] * unit, p2_v2[c] * unit * unit, reach[c],
                             std::max(0.0, std::abs(signs[c]) - other_keys)};
      const double centred = std::max(0.0, values.square - o * (2 * p2_v[c] * unit - o * p2));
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
      const ElementBudget budget = element_budget(model, terms);
      allowance[c] = static_cast<float>(budget.allowance);
      slack[c] = static_cast<float>(budget.slack);
      sigma[c] = static_cast<float>(std::sqrt(terms.weights_variance + stored.variance(values, o)));
      const double size = spread(o, sigma[c], slack[c], model.input);
      gain_weights[c] = static_cast<float>(gain_weight(o, size) * unit * model.weight_roundoff);
    }
    if (model.measures_truncation)
      std::copy_n(strip_.running_mean(row).data(), dim, &expectation_->running_mean[first]);
    if (expectation_->score_tilt.empty()) return;
    float* tilt = &expectation_->score_tilt[first];
    const float* tilt_v = tilt_v_.row(row);
    const double tilt_sum = sums.tilt;
    for (Index c = 0; c < dim; ++c) tilt[c] = static_cast<float>(tilt_v[c] * unit - tilt_sum * out[c]);
  }

  /// All channels of a row share each weight's rounding error, so their errors are correlated as V's channels are.
  void find_gain_sigmas() {
    Scratch<float>& projections = tilt_;  // Becomes u * gain_weights . v, key by key.
    for (Index c = 0; c < std::ssize(strip_.chunks()); ++c) {
      multiply_small(gain_weights_.view(), fp32_values(strip_.chunks()[c]).transposed, projections.chunk(c));
    }
    for (Index row = 0; row < rows_; ++row) {
      const auto [first, second] =
          row_math::moments({p2_.row(row), static_cast<std::size_t>(strip_.columns())}, projections.row(row));
      double centre = 0;
      for (Index channel = 0; channel < value_dim_; ++channel) {
        centre += gain_weights_.row(row)[channel] * strip_.out(row)[channel];
      }
      centre /= head_->values.unit();
      const double centred = second - centre * (2 * first - centre * weight_sums_[row].p2);
      const double sigma = std::sqrt(std::max(second, centred) / 3);
      expectation_->rows[first_row_ + row].gain_sigma = std::isfinite(sigma) ? sigma : 0;
    }
  }

  /// Stored sums err in each channel alone, or by one factor of the whole row.
  void add_stored_gain(Index row) {
    if (softmaxes_[row].visible_keys == 0) return;
    double alone = 0;
    double together = 0;
    for (Index c = 0, i = (first_row_ + row) * value_dim_; c < value_dim_; ++c, ++i) {
      const double o = strip_.out(row)[c];
      const double weight = gain_weight(o, spread(o, expectation_->sigma[i], expectation_->slack[i], model_->input));
      alone += std::pow(weight * expectation_->sigma[i], 2);
      together += weight * o;
    }
    double& sigma = expectation_->rows[first_row_ + row].gain_sigma;
    const double gain_variance = stored_gain(*model_, row_scales_[row]).width2 / 3;
    sigma = std::sqrt(std::max(sigma * sigma, alone) + together * together * gain_variance);
  }

  const NoiseModel* model_ = nullptr;
  const PackedHead* head_ = nullptr;
  Expectation* expectation_ = nullptr;
  bool has_dropout_ = false;
  Index rows_ = 0;
  Index first_row_ = 0;
  Index value_dim_ = 0;
  Strip strip_;
  Fp32Forms one_chunk_;
  std::vector<Strip::Softmax> softmaxes_;
  std::vector<RowScale> row_scales_;
  std::vector<row_math::WeightSums> weight_sums_;
  std::vector<double> signs_;  ///< sum sign v over the chunks that every row sees whole.
  double keys_in_signs_ = 0;
  Scratch<float> p_;  ///< These three are [rows, keys].
  Scratch<float> p2_;
  Scratch<float> tilt_;
  Scratch<float> p_abs_v_;  ///< These are [rows, channels].
  Scratch<float> p2_v_;
  Scratch<float> p2_v2_;
  Scratch<float> tilt_v_;
  Scratch<float> gain_weights_;
};

}  // namespace

Outputs stream_outputs(const Problem& problem, Queries queries) {
  const Shape& shape = problem.shape();
  const NoiseModel noiseless;
  const auto zeros = shape.lengths ? Tensor::sparse_zeros : Tensor::zeros;
  Outputs outputs{zeros(DType::fp64, shape.out_dims()), Tensor::zeros(DType::fp64, shape.lse_dims())};
  const std::vector<RowRange> ranges = row_ranges(shape, 0, shape.batch * shape.q_heads, queries);
  for_each_range(problem, ranges, false, [&](Index i, const PackedHead& head) {
    thread_local Strip strip;
    strip.start(problem, noiseless, head, ranges[i]);
    double* lse = outputs.lse->data<double>() + ranges[i].first_row(shape);
    for (Index row = 0; row < ranges[i].count; ++row) lse[row] = strip.weigh(row).lse;
    strip.attend(false);
    store_outputs(strip, ranges[i], outputs.out);
  });
  return outputs;
}

std::vector<std::vector<double>> replay_rows(const Problem& problem, std::span<const Replay> replays,
                                             std::span<const Index> rows) {
  const Index dim = problem.shape().value_dim;
  std::vector centres(replays.size(), std::vector<double>(rows.size() * (dim + 1)));
  const std::vector<RowRange> ranges = single_rows(problem.shape(), rows);
  for_each_range(problem, ranges, false, [&](Index i, const PackedHead& head) {
    thread_local Strip strip;
    for (std::size_t r = 0; r < replays.size(); ++r) {
      const NoiseModel model{.input = float_format(problem.dtype()), .replay = replays[r]};
      strip.start(problem, model, head, ranges[i]);
      double* centre = &centres[r][i * (dim + 1)];
      centre[dim] = strip.weigh(0).lse;
      strip.attend(false);
      std::copy_n(strip.out(0).data(), dim, centre);
    }
  });
  return centres;
}

Expectation stream_expectation(const Problem& problem, const NoiseModel& model, Queries queries) {
  const Shape& shape = problem.shape();
  Expectation expectation(shape.out_dims());
  expectation.leave_out_all_but(queries);
  expectation.leave_out_padding([&](Index b) { return shape.queries(b); });
  if (model.tests_tilt) expectation.score_tilt.resize(expectation.sigma.size());
  if (model.measures_truncation) expectation.running_mean.resize(expectation.sigma.size());
  const std::vector<RowRange> ranges = row_ranges(shape, 0, shape.batch * shape.q_heads, queries);
  // Stored, V's fp32 forms double the memory. Decode on a long cache reads them too seldom to pay for that.
  const bool few_strips = std::ssize(ranges) <= 16 * shape.batch * shape.kv_heads;
  const bool store_fp32_forms = !few_strips || shape.kv_len * shape.value_dim < (1 << 22);
  for_each_range(problem, ranges, store_fp32_forms, [&](Index i, const PackedHead& head) {
    thread_local StripBudget budget;
    budget.run(problem, model, head, ranges[i], expectation);
  });
  return expectation;
}

}  // namespace attnparity
