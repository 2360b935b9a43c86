#include "reference/noise_model.hpp"

namespace attnparity {

NoiseModel noise_model(const Problem& problem, const BudgetSpec& spec) {
  const Profile& profile = spec.profile;
  const double root_dim = std::sqrt(static_cast<double>(problem.shape().head_dim));
  NoiseModel model{.input = float_format(problem.dtype()), .z = spec.z};
  model.dot_width = dot_width(problem.shape().head_dim);
  // D products, each cut by e / 2 of a partial sum on average: D e / 4, which is sqrt(D) / 2 half-widths.
  model.dot_truncation = root_dim / 2;
  if (profile.low_precision_partials) model.partials_roundoff = model.input.unit_roundoff();
  if (!is_16_bit_float(problem.dtype())) {
    if (profile.tf32) model.operand_error = tf32_format.epsilon;
    return model;
  }
  model.replay = spec.replay;
  if (profile.weights != Profile::Weights::fp32) model.weight_roundoff = model.input.unit_roundoff();
  model.weights_normalised = profile.weights == Profile::Weights::normalised_input_type;
  model.exp_error = profile.exp_error;
  model.tanh_error = profile.tanh_error;
  model.keys_per_step = profile.keys_per_step;
  model.gradient_block_queries = profile.gradient_block_queries;
  model.gradient_block_keys = profile.gradient_block_keys;
  return model;
}

}  // namespace attnparity
