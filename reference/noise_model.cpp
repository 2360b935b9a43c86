#include "reference/noise_model.hpp"

namespace attnparity {

NoiseModel noise_model(const Problem& problem, const BudgetSpec& spec) {
  const Profile& profile = spec.profile;
  const double root_dim = std::sqrt(static_cast<double>(problem.shape().head_dim));
  NoiseModel model{.input = float_format(problem.dtype()), .z = spec.z};
  // D additions, each off by up to e of a partial sum that averages half of |q| |k|; then the scale and its product.
  model.dot_width = (root_dim / 2 + 2) * fp32_roundoff;
  // D products, each cut by e / 2 of that partial sum on average: D e / 4, which is sqrt(D) / 2 half-widths.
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
  return model;
}

}  // namespace attnparity
