#include "reference/noise_model.hpp"

namespace attnparity {

NoiseModel noise_model(const Problem& problem, const BudgetSpec& spec) {
  const Profile& profile = spec.profile;
  const double root_dim = std::sqrt(static_cast<double>(problem.shape().head_dim));
  NoiseModel model{.input = float_format(problem.dtype()), .z = spec.z};
  model.dot_width = dot_width(problem.shape().head_dim);
  // D products, each cut by e / 2 of a partial sum on average: D e / 4, which is sqrt(D) / 2 half-widths.
  model.dot_truncation = root_dim / 2;
  model.stored = {.sum = profile.has(Site::rounded_sum),
                  .lse = profile.has(Site::rounded_lse),
                  .sinks = profile.has(Site::rounded_sinks) && problem.terms().sinks,
                  .output = profile.has(Site::twice_rounded_output),
                  .partials = profile.has(Site::rounded_partials),
                  .accumulator_keys = profile.step(Site::rounded_accumulator)};
  if (!is_16_bit_float(problem.dtype())) {
    if (profile.has(Site::tf32)) model.operand_error = tf32_format.epsilon;
    model.truncated_keys = profile.has(Site::truncated_sums) || profile.has(Site::tf32) ? 1 : 0;
    model.measures_truncation = model.truncated_keys > 0 && !profile.has(Site::tf32);
    if (model.measures_truncation) model.truncation = spec.truncation;
    return model;
  }
  model.replay = spec.replay;
  model.tests_tilt = !profile.has(Site::rounded_scores);
  model.weights_normalised = profile.has(Site::normalised_weights);
  model.weight_roundings = model.weights_normalised && profile.has(Site::rounded_weights) ? 2 : 1;
  const bool underflows = profile.has(Site::underflowing_weights);
  if (profile.rounds_weights() || underflows) model.weight_roundoff = model.input.unit_roundoff();
  // ggml's CUDA kernels divide P by 8, to keep an fp16 accumulator from overflowing.
  model.least_weight_step = underflows ? 8 * ulp(0, fp16_format) : model.weight_roundoff > 0 ? ulp(0, model.input) : 0;
  if (profile.has(Site::approximate_exp)) model.exp_error = profile.exp_error;
  if (profile.has(Site::approximate_tanh)) model.tanh_error = profile.tanh_error;
  model.keys_per_step = profile.keys_per_step;
  model.truncated_keys = profile.step(Site::truncated_sums);
  return model;
}

NoiseModel backward_noise_model(const Problem& problem, const BudgetSpec& spec) {
  NoiseModel model = noise_model(problem, spec);
  const Profile& profile = spec.profile;
  model.tests_tilt = false;
  if (!is_16_bit_float(problem.dtype())) return model;
  model.rounds_backward_steps = profile.has(Site::rounded_scores) || model.weights_normalised;
  model.rounds_dp = profile.has(Site::rounded_dp);
  model.gradient_block_queries = profile.step(Site::rounded_dkv_sums);
  model.gradient_block_keys = profile.step(Site::rounded_dq_sums);
  const bool stores = model.gradient_block_queries + model.gradient_block_keys > 0 || model.rounds_dp;
  if (stores || profile.rounds_scores() || model.stores_sums()) model.weight_roundoff = model.input.unit_roundoff();
  return model;
}

}  // namespace attnparity
