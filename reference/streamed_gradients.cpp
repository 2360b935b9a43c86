// Two passes over the pairs of each KV head: by queries for dQ and the statistics of their rows, then by keys for dK
// and dV. So each sum has one owner and one order, whatever the thread count.

#include "reference/streamed_gradients.hpp"

#include <bit>

#include "framework/base/core/parallel.hpp"
#include "framework/call/storage/padding.hpp"
#include "reference/gradient_math.hpp"
#include "reference/gradient_model.hpp"

namespace attnparity {
namespace {

using gradient_math::other_unit;

/// The keys of one task of the second pass: its sums stay in the second-level cache.
constexpr Index task_tiles = 2;
constexpr Index task_keys = task_tiles * mask_tile;

/// One operand of a gradient's product, [queries, keys], with the fp32 factors of its budget.
struct Factors {
  Scratch<double> exact;
  Scratch<float> rounding;
  Scratch<float> other;
  Scratch<float> shift;

  void reshape(Index rows, Index cols) {
    exact.reshape(rows, cols);
    for (Scratch<float>* part : {&rounding, &other, &shift}) part->reshape(rows, cols);
  }
  void clear(Index rows, Index cols) {
    exact.clear(rows, cols);
    for (Scratch<float>* part : {&rounding, &other, &shift}) part->clear(rows, cols);
  }
  gradient_math::Variances variances(Index row) const { return {rounding.row(row), other.row(row)}; }
};

/// The products of each of those with the other operand: [rows of the gradient, channels].
using SumTables = Factors;

struct Workspace {
  BackwardStrip strip;
  Factors ds;
  Factors p;
  SumTables first;  ///< dQ's, or dK's.
  SumTables dv;
};

Workspace& workspace() {
  thread_local Workspace instance;
  return instance;
}

class HeadPasses {
 public:
  HeadPasses(const Problem& problem, const NoiseModel& model, const Tensor* out, StreamedGradients& result,
             Index kv_head)
      : problem_(problem),
        shape_(problem.shape()),
        model_(model),
        out_(out),
        result_(result),
        kv_head_(kv_head),
        group_(shape_.q_heads / shape_.kv_heads),
        dq_model_(problem, model, Gradient::dq) {}

  void run(Queries queries) {
    head_.pack(problem_, kv_head_ / shape_.kv_heads, kv_head_ % shape_.kv_heads, out_ != nullptr);
    const std::vector<RowRange> ranges = ranges_by_head(shape_, kv_head_ * group_, group_, queries);
    parallel_for(std::ssize(ranges), [&](Index i) { by_queries(ranges[ranges.size() - 1 - i]); });
    if (queries.empty()) parallel_for(ceil_div(shape_.kv_len, task_keys), [&](Index task) { by_keys(task); });
  }

 private:
  /// In dK and dV, a query's own errors are one random term among many; in dQ they are the row's, and added later.
  gradient_math::FactorSettings settings(const QueryStats& stats, bool for_keys) const {
    const double half_step = model_.half_step();
    return {.delta = stats.delta,
            .ds_unit = head_.ds_unit(),
            .ds_roundings = dq_model_.ds_roundings + 1,
            .dp_roundings = dq_model_.dp_roundings,
            .weight_width = model_.exp_error + (for_keys ? std::hypot(stats.weight_width, stats.weight_bias) : 0),
            .delta_width = for_keys ? stats.delta_error() : 0,
            .dp_width = stats.dp_width,
            .p_half_step = half_step,
            .ds_half_step = half_step / dq_model_.ds_stored_as,
            .p_roundoff = model_.weight_roundoff,
            .shift = for_keys ? stats.delta_shift / head_.ds_unit() : 1};
  }

  void by_queries(const RowRange& range) const {
    auto& [strip, ds, unused_p, sums, unused_dv] = workspace();
    strip.start(problem_, model_, head_, range, {.finds_flips = out_ != nullptr});
    ds.reshape(range.count, strip.strip().columns());
    for (Index row = 0; row < range.count; ++row) {
      QueryStats& stats = result_.queries[range.number(shape_, row)];
      const PairRow pairs = strip.survey(row, stats);
      gradient_math::score_gradients(pairs, stats.delta, ds.exact.row(row));
      if (out_ == nullptr) continue;
      if (stats.keys > 0) stats.delta_shift = strip.delta_shift(*out_, row, stats.delta);
      gradient_math::budget_factors(pairs, ds.exact.row(row), settings(stats, false), ds.variances(row), {},
                                    ds.shift.row(row));
    }
    sums.clear(range.count, head_.keys.channels());
    for (Index c = 0; c < std::ssize(strip.strip().chunks()); ++c) {
      const Index chunk = strip.strip().chunks()[c];
      multiply_add(ds.exact.chunk(c), head_.keys.chunk(chunk), sums.exact.view());
      if (out_ == nullptr) continue;
      multiply_add(ds.rounding.chunk(c), head_.keys.fp32_chunk(chunk), sums.rounding.view(), Form::squared);
      multiply_add(ds.other.chunk(c), head_.keys.fp32_chunk(chunk), sums.other.view(), Form::squared);
      multiply_add(ds.shift.chunk(c), head_.keys.fp32_chunk(chunk), sums.shift.view());
    }
    for (Index row = 0; row < range.count; ++row) {
      const QueryStats& query = result_.queries[range.number(shape_, row)];
      const double delta_error =
          std::abs(query.delta_shift) + model_.half_widths() * query.delta_width + query.delta_bias;
      store(Gradient::dq, range.number(shape_, row), sums, row,
            {query.keys, model_.half_widths() * query.weight_width + query.weight_bias, delta_error});
    }
  }

  void by_keys(Index task) const {
    Workspace& space = workspace();
    space.first.clear(task_keys, head_.queries.channels());
    space.dv.clear(task_keys, head_.douts.channels());
    std::vector<double> queries_of_key(task_keys);
    const Index head_chunks = ceil_div(shape_.q_len, chunk_keys);
    for (Index chunk = 0; chunk < group_ * head_chunks; ++chunk) {
      const Index head = kv_head_ * group_ + chunk / head_chunks;
      const Index q_begin = chunk % head_chunks * chunk_keys;
      const RowRange range{head / shape_.q_heads, head % shape_.q_heads, q_begin,
                           std::min(chunk_keys, shape_.q_len - q_begin)};
      space.strip.start(
          problem_, model_, head_, range,
          {.first_tile = task * task_tiles, .end_tile = std::min((task + 1) * task_tiles, problem_.mask().kv_tiles())});
      if (space.strip.strip().chunks().empty()) continue;
      add_queries(range, chunk, space);
      count_queries(space.strip.strip(), range.count, queries_of_key);
    }
    for (Index key = task * task_keys; key < std::min((task + 1) * task_keys, shape_.kv_len); ++key) {
      const double terms = queries_of_key[key % task_keys];
      store(Gradient::dk, kv_head_ * shape_.kv_len + key, space.first, key % task_keys, {terms, 0, head_.ds_unit()});
      store(Gradient::dv, kv_head_ * shape_.kv_len + key, space.dv, key % task_keys, {terms, 0, 0});
    }
  }

  /// `chunk` is where the range's queries lie in the packed group.
  void add_queries(const RowRange& range, Index chunk, Workspace& space) const {
    const Strip& strip = space.strip.strip();
    Factors& ds = space.ds;
    Factors& p = space.p;
    ds.reshape(range.count, strip.columns());
    p.reshape(range.count, strip.columns());
    for (Index row = 0; row < range.count; ++row) {
      const QueryStats& stats = result_.queries[range.number(shape_, row)];
      const PairRow pairs = space.strip.pairs(row, stats);
      gradient_math::score_gradients(pairs, stats.delta, ds.exact.row(row));
      if (out_ != nullptr) {
        gradient_math::budget_factors(pairs, ds.exact.row(row), settings(stats, true), ds.variances(row),
                                      p.variances(row), ds.shift.row(row));
        for (float* factors : {p.rounding.row(row), p.other.row(row)}) strip.drop(row, factors);
      }
      strip.drop(row, strip.cells(row).data());
    }
    for (Index c = 0; c < std::ssize(strip.chunks()); ++c) {
      const auto add = [&, first = strip.chunks()[c] * chunk_keys % task_keys](auto x, auto y, const auto& sum,
                                                                               auto... form) {
        multiply_add_transposed(x, y.block(0, 0, range.count, y.cols), sum.view().block(first, 0, chunk_keys, y.cols),
                                form...);
      };
      add(ds.exact.chunk(c), head_.queries.chunk(chunk), space.first.exact);
      add(strip.chunk_cells(c), head_.douts.chunk(chunk), space.dv.exact);
      if (out_ == nullptr) continue;
      add(ds.rounding.chunk(c), head_.queries.fp32_chunk(chunk), space.first.rounding, Form::squared);
      add(ds.other.chunk(c), head_.queries.fp32_chunk(chunk), space.first.other, Form::squared);
      add(ds.shift.chunk(c), head_.queries.fp32_chunk(chunk), space.first.shift);
      add(p.rounding.chunk(c), head_.douts.fp32_chunk(chunk), space.dv.rounding, Form::squared);
      add(p.other.chunk(c), head_.douts.fp32_chunk(chunk), space.dv.other, Form::squared);
    }
  }

  static void count_queries(const Strip& strip, Index rows, std::vector<double>& queries_of_key) {
    for (Index c = 0; c < std::ssize(strip.chunks()); ++c) {
      const auto counts = std::span(queries_of_key).subspan(strip.chunks()[c] * chunk_keys % task_keys, chunk_keys);
      double whole_rows = 0;
      for (Index row = 0; row < rows; ++row) {
        std::uint64_t keys = strip.visible(row, c);
        if (~keys == 0) whole_rows += 1;
        for (keys = ~keys == 0 ? 0 : keys; keys != 0; keys &= keys - 1) counts[std::countr_zero(keys)] += 1;
      }
      for (double& count : counts) count += whole_rows;
    }
  }

  struct RowErrors {
    double terms;
    double gain;   ///< The relative error that every term of the row may share.
    double shift;  ///< What multiplies the product of the `shift` factors.
  };

  /// How many times larger than a typical query's dO this one's is, in whole powers of two and at least 1.
  double relative_dout(Index row) const {
    const Index query = row % shape_.q_len;
    const Index chunk = row / shape_.q_len % group_ * ceil_div(shape_.q_len, chunk_keys) + query / chunk_keys;
    return std::max(1.0, std::exp2(std::logb(head_.douts.peaks(chunk)[query % chunk_keys])) / head_.douts.unit());
  }

  void store(Gradient gradient, Index row, const SumTables& sums, Index at, const RowErrors& errors) const {
    const GradientModel model(problem_, model_, gradient);
    Expectation& expectation = result_.expectations[static_cast<int>(gradient)];
    const Index dim = expectation.centre.size(3);
    const bool is_dv = gradient == Gradient::dv;
    const PackedRows& y = is_dv ? head_.douts : gradient == Gradient::dq ? head_.keys : head_.queries;
    const double unit = y.unit() * (is_dv ? 1 : head_.ds_unit());
    // What one pair of weight 1 could give.
    const double dout_size = gradient == Gradient::dq ? relative_dout(row) : 1;
    const double x_size = is_dv ? 1 : dout_size * head_.ds_unit() * std::sqrt(static_cast<double>(shape_.value_dim));
    double largest = std::abs(model.factor) * x_size * y.largest();
    for (Index channel = 0; channel < dim; ++channel) {
      expectation.centre.data<double>()[row * dim + channel] = model.factor * sums.exact.row(at)[channel];
      largest = std::max(largest, std::abs(model.factor * sums.exact.row(at)[channel]));
    }
    // A key that no query sees has a gradient of 0, which is judged like any other.
    // So is the dQ of a sequence that stores no key, as no convention can make it attend to one.
    const bool is_judged =
        gradient != Gradient::dq || stored_tokens(problem_.resolved(), Tokens::keys, kv_head_ / shape_.kv_heads) == 0;
    expectation.rows[row] = {.visible_keys = is_judged ? 1 : static_cast<Index>(errors.terms),
                             .largest_value = largest};
    if (out_ == nullptr) return;

    const double u2 = model_.weight_roundoff * model_.weight_roundoff / 3;
    const double roundings = is_dv ? 1 : model.ds_roundings + 1 + model.dp_roundings;
    // The running sum of a random walk has, on average, half the variance of its end.
    const double sum_roundings =
        (model.block > 0 ? std::floor(errors.terms / model.block) / 2 : 0) + (model.rounds_each_head ? 1 : 0);
    double gain_sigma = 0;
    for (Index channel = 0, i = row * dim; channel < dim; ++channel, ++i) {
      const double size = std::abs(sums.exact.row(at)[channel]);
      const double rounded_square = sums.rounding.row(at)[channel] * unit * unit;
      const double square = rounded_square / roundings;
      const ValueSums values{
          .magnitude = std::max(size, std::sqrt(square)), .square = square, .reach = size, .signs = errors.terms};
      const GradientTerms terms{
          .rounding_variance = u2 * (model.p_roundings * rounded_square + sum_roundings * square),
          .other_variance = sums.other.row(at)[channel] * (unit * unit * other_unit * other_unit / 3),
          .coherent = gradient_sum_error(model_, {errors.terms, 0, unit}, values) +
                      (errors.gain + model_.gain_error) * size +
                      errors.shift * std::abs(sums.shift.row(at)[channel]) * y.unit()};
      const ElementBudget budget = gradient_budget(model_, model, terms);
      expectation.allowance[i] = static_cast<float>(budget.allowance);
      expectation.slack[i] = static_cast<float>(budget.slack);
      expectation.sigma[i] = static_cast<float>(std::abs(model.factor) * std::sqrt(terms.rounding_variance));
      // As if the channels' errors were fully correlated: to know better would take another pass.
      const double centre = model.factor * size;
      gain_sigma += std::abs(gain_weight(centre, expectation.sigma[i], expectation.slack[i], model_.input)) *
                    expectation.sigma[i];
    }
    expectation.rows[row].gain_sigma = gain_sigma;
  }

  const Problem& problem_;
  const Shape& shape_;
  const NoiseModel& model_;
  const Tensor* out_;
  StreamedGradients& result_;
  Index kv_head_;  ///< b * Hkv + the head.
  Index group_;
  GradientModel dq_model_;
  BackwardHead head_;
};

/// What uses a gradient adds its rows up, so a row that cancels, or whose dO is small, counts at the tensor's scale.
void raise_to_tensor_scale(Expectation& expectation) {
  double scale = 0;
  for (const double x : std::span(expectation.centre.data<double>(), expectation.allowance.size())) {
    if (std::isfinite(x)) scale = std::max(scale, std::abs(x));
  }
  for (RowExpectation& row : expectation.rows) row.largest_value = std::max(row.largest_value, scale);
}

}  // namespace

StreamedGradients stream_gradients(const Problem& problem, const NoiseModel& model, const Tensor* out,
                                   Queries queries) {
  const Shape& shape = problem.shape();
  StreamedGradients result{
      {Expectation(problem.q().shape()), Expectation(problem.k().shape()), Expectation(problem.v().shape())},
      std::vector<QueryStats>(element_count(shape.lse_dims()))};
  result.expectations[0].leave_out_all_but(queries);
  const Index heads = shape.batch * shape.kv_heads;
  const auto run = [&](Index head) { HeadPasses(problem, model, out, result, head).run(queries); };
  // The threads share out the heads if there are enough, and else the work within each.
  if (heads >= 2 * thread_count()) {
    parallel_for(heads, run);
  } else {
    for (Index head = 0; head < heads; ++head) run(head);
  }
  for (std::size_t i = 0; i < operand_fields.size(); ++i) {
    result.expectations[i].leave_out_padding(
        [&](Index b) { return stored_tokens(problem.resolved(), operand_fields[i].tokens, b); });
  }
  std::ranges::for_each(result.expectations, raise_to_tensor_scale);
  return result;
}

}  // namespace attnparity
