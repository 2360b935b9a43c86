#include "framework/explain/probes/inputs.hpp"

#include <algorithm>
#include <cmath>

#include "framework/base/core/random.hpp"
#include "framework/call/problem/edits.hpp"

namespace attnparity::inline explain {
namespace {

Tensor constant(double value) { return Tensor::full(DType::fp64, {1}, value); }

Tensor with_offset(const Tensor& view, double offset) {
  std::vector<double> values = view.values();
  for (double& x : values) x += offset;
  return stored_like(view, Tensor::from_values(view.dtype(), view.shape(), values));
}

Tensor first_channel_only(const Tensor& view, double value) {
  const Tensor channels = Tensor::zeros(DType::fp64, {view.size(3)});
  channels.set({0}, value);
  return stored_like(view, channels);
}

/// `values` broadcasts to V's shape.
Problem with_values(const Problem& problem, const Tensor& values) {
  return problem.with_inputs(problem.q(), problem.k(), stored_like(problem.v(), values));
}

}  // namespace

Problem with_unit_values(const Problem& problem) { return with_values(problem, constant(1)); }

Problem with_one_hot_values(const Problem& problem, Index first_key) {
  const Shape& shape = problem.shape();
  const Tensor values = Tensor::zeros(problem.dtype(), {shape.kv_len, shape.value_dim});
  for (Index c = 0; c < std::min(shape.value_dim, shape.kv_len - first_key); ++c) values.set({first_key + c, c}, 1);
  return with_values(problem, values);
}

Problem with_one_value(const Problem& problem) {
  const Random random(0);
  const Tensor value = Tensor::zeros(DType::fp64, {problem.shape().value_dim});
  for (Index c = 0; c < value.size(0); ++c) value.set({c}, (c % 2 == 0 ? 1 : -1) * (1 + random.uniform(c)));
  return with_values(problem, value);
}

Problem with_value_offset(const Problem& problem, double offset) {
  return problem.with_inputs(problem.q(), problem.k(), with_offset(problem.v(), offset));
}

Problem with_equal_scores(const Problem& problem) {
  const Problem plain = with_terms(problem, {.scale = problem.scale()});
  return plain.with_inputs(stored_like(problem.q(), constant(0)), problem.k(), problem.v());
}

Problem with_equal_scores_at(const Problem& problem, double level) {
  const double product = level / problem.scale();
  const double root = std::sqrt(std::abs(product));  // Shared between Q and K, to stay within fp16's range.
  const Problem plain = with_terms(problem, {.scale = problem.scale()});
  return plain.with_inputs(first_channel_only(problem.q(), std::copysign(root, product)),
                           first_channel_only(problem.k(), root), problem.v());
}

Problem with_key_offset(const Problem& problem, double offset) {
  return problem.with_inputs(problem.q(), with_offset(problem.k(), offset), problem.v());
}

Problem with_row_constants(const Problem& problem, const Tensor& constants) {
  ScoreTerms terms = problem.terms();
  terms.bias = constants.to(DType::fp32).unsqueezed(3);
  return with_terms(problem, terms).with_inputs(problem.q(), problem.k(), problem.v());
}

Problem with_zeroed_gaps(const Problem& problem) {
  const auto zeroed = [](const Tensor& view) { return stored_like(view, view, Gaps::zeroed); };
  return problem.with_inputs(zeroed(problem.q()), zeroed(problem.k()), zeroed(problem.v()));
}

Problem with_reversed_masks(const Problem& problem) {
  const auto visible = [mask = problem.mask()](Index b, Index h, Index q_idx, Index kv_idx) {
    return mask.visible(mask.shape().batch - 1 - b, mask.shape().heads - 1 - h, q_idx, kv_idx);
  };
  return with_mask(problem, Mask::from_callable(problem.mask().shape(), visible))
      .with_inputs(problem.q(), problem.k(), problem.v());
}

}  // namespace attnparity::inline explain
