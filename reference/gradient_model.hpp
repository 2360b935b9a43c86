#pragma once

#include "framework/call/score/program.hpp"
#include "reference/noise_model.hpp"
#include "reference/packed_head.hpp"

namespace attnparity {

/// Where a profile's backward pass rounds, for one gradient. The streamed and the refined budgets share it.
struct GradientModel {
  GradientModel(const Problem& problem, const NoiseModel& noise, Gradient gradient) {
    const double u = noise.weight_roundoff;
    // Every kernel rounds dS for its products. Eager does so again in the steps of the score.
    ds_roundings = 1 + (noise.rounds_backward_steps ? ScoreProgram(problem).backward_roundings() : 0);
    // Dropout's factor may multiply a number that is rounded already.
    const double stored_roundings = noise.rounds_dropout ? 2 : 1;
    p_roundings = gradient == Gradient::dv ? stored_roundings : 1;
    dp_roundings = noise.rounds_dp ? stored_roundings : 0;
    // Some kernels scale dS before they round it, and so underflow sooner.
    ds_stored_as = std::clamp(std::abs(problem.scale()), fp32_format.min_normal, 1.0);
    factor = gradient == Gradient::dv ? value_factor(problem) : problem.scale();
    block = u == 0 ? 0 : gradient == Gradient::dq ? noise.gradient_block_keys : noise.gradient_block_queries;
    rounds_each_head = u > 0 && gradient != Gradient::dq && problem.shape().q_heads > problem.shape().kv_heads;
    // A kernel that has rounded a scaled operand may multiply by that one, and round its gradient before the scale.
    const bool is_scaled = noise.replay.operands != ScaledOperands::none;
    operand_roundoff = gradient != Gradient::dv && is_scaled ? noise.input.unit_roundoff() : 0;
  }

  double ds_roundings;  ///< Beside that of P.
  double p_roundings;
  double dp_roundings;
  double ds_stored_as;
  double factor;          ///< What the sum is multiplied by at the end.
  Index block;            ///< If not 0, the running sum is rounded to the input type after this many terms.
  bool rounds_each_head;  ///< With GQA, each query head's part is rounded before they are added.
  double operand_roundoff;
};

/// Sums over the terms x y of one element of a gradient, before the factor.
struct GradientTerms {
  double rounding_variance;
  double other_variance;
  double coherent;
};

/// The errors of fp32 in one element of a gradient. Its sum is taken at its worst, as if each step truncated.
inline double gradient_sum_error(const NoiseModel& noise, const RowScale& row, const ValueSums& sums) {
  return term_errors(noise, row, sums.magnitude, sums.magnitude) + truncation_error(noise.keys_per_step, row, sums);
}

inline ElementBudget gradient_budget(const NoiseModel& noise, const GradientModel& model, const GradientTerms& terms) {
  const ElementBudget budget = element_budget(noise, {.weights_variance = terms.rounding_variance,
                                                      .weights_worst_case = infinity,
                                                      .exp_variance = 0,
                                                      .other_variance = terms.other_variance,
                                                      .coherent = terms.coherent});
  // A result below fp32's normal range may be flushed after it is scaled.
  const double factor = std::abs(model.factor);
  return {budget.allowance * factor + fp32_format.min_normal, budget.slack * factor + fp32_format.min_normal};
}

}  // namespace attnparity
