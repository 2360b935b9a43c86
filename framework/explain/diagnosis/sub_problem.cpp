#include "framework/explain/diagnosis/sub_problem.hpp"

#include <algorithm>
#include <numeric>

namespace attnparity::inline explain {
namespace {

using Group = std::vector<const RowCall*>;

std::vector<Group> group_by_head(std::span<const RowCall> calls) {
  std::vector<Group> groups;
  for (const RowCall& call : calls) {
    const auto group = std::ranges::find_if(
        groups, [&](const Group& known) { return known[0]->keys == call.keys && known[0]->values == call.values; });
    (group == groups.end() ? groups.emplace_back() : *group).push_back(&call);
  }
  return groups;
}

/// Writes the bias that gives the row its weights. The entry past the last key is for a key and value of 0, which
/// holds the sink. Returns the factor for the backend's output: weights that sum to over 1 are no softmax, so both
/// they and the output are divided by a power of two, which changes no rounding.
double write_bias(const RowCall& call, std::span<double> bias) {
  if (call.weights.empty()) {
    const std::vector<double> scores = call.scores();  // What the later steps change is a bias to these very scores.
    for (Index j = 0; j < call.key_count(); ++j) {
      const double later = call.later_steps == nullptr ? 0 : scores[j] - call.score(j);
      bias[j] = call.visible[j] != 0 ? call.added(j) + later : -infinity;
    }
    bias.back() = call.sink;
    return 1;
  }
  const double mass = std::reduce(call.weights.begin(), call.weights.end());
  // A sum that is 1 but for fp64's rounding, 1e-16 a key, is left as it is.
  const double factor = std::exp2(-std::max(0.0, std::ceil(std::log2(mass) - 1e-12)));
  for (Index j = 0; j < call.key_count(); ++j) {
    const double logit = std::log(call.weights[j] * factor) + call.weights_lse;
    bias[j] = call.weights[j] > 0 ? logit - call.capped(call.scale * call.dots[j]) : -infinity;
  }
  bias.back() = std::log(std::max(0.0, 1 - mass * factor)) + call.weights_lse;
  return factor;
}

}  // namespace

std::vector<Result> judge_rows(const Failure& failure, std::span<const RowCall> calls) {
  const Shape& shape = failure.shape();
  const DType dtype = failure.problem().dtype();
  const std::vector<Group> groups = group_by_head(calls);
  const Index batch = std::ssize(groups);
  const Index rows = std::ssize(*std::ranges::max_element(groups, {}, &Group::size));
  const Index keys = calls[0].key_count() + 1;
  const Tensor q = Tensor::zeros(dtype, {batch, 1, rows, shape.head_dim});
  const Tensor k = Tensor::zeros(dtype, {batch, 1, keys, shape.head_dim});
  const Tensor v = Tensor::zeros(dtype, {batch, 1, keys, shape.value_dim});
  const Tensor bias = Tensor::full(DType::fp64, {batch, 1, rows, keys}, -infinity);
  // A shifted output is no longer a number of its type. The judge still allows it the rounding of the inputs' type.
  const DType out_dtype = calls[0].shift.empty() ? failure.outputs.out.dtype() : DType::fp64;
  Outputs outputs{Tensor::zeros(out_dtype, {batch, 1, rows, shape.value_dim})};
  if (failure.outputs.lse) outputs.lse = Tensor::zeros(failure.outputs.lse->dtype(), {batch, 1, rows});

  for (Index b = 0; b < batch; ++b) {
    k.sliced(0, b, b + 1).sliced(2, 0, keys - 1).assign(groups[b][0]->keys->source);
    v.sliced(0, b, b + 1).sliced(2, 0, keys - 1).assign(groups[b][0]->values->source);
    for (Index i = 0; i < std::ssize(groups[b]); ++i) {
      const RowCall& call = *groups[b][i];
      q.write({b, 0, i}, call.query);
      double* bias_row = bias.data<double>() + bias.offset_elems({b, 0, i});
      const double factor = write_bias(call, {bias_row, bias_row + keys});
      std::vector<double> got = call.got;
      for (Index c = 0; c < shape.value_dim; ++c) got[c] = (got[c] - (call.shift.empty() ? 0 : call.shift[c])) * factor;
      outputs.out.write({b, 0, i}, got);
      if (outputs.lse) outputs.lse->set({b, 0, i}, call.got_lse);
    }
  }
  ScoreTerms terms{.scale = calls[0].scale, .bias = bias};
  if (calls[0].cap > 0) terms.softcap = calls[0].cap;
  const Problem problem(q, k, v, {}, terms);
  return judge_outputs(*failure.make_oracle(problem), failure.profile, outputs, failure.options);
}

}  // namespace attnparity::inline explain
