#include "reference/noise_model.hpp"

namespace attnparity {
namespace {

/// Ada and Hopper align the terms of an fp8 product to this much of the largest, and cut each towards 0.
constexpr double fp8_sum_ulp = 0x1p-13;

/// In fp32 a descale is rounded, and so is its product.
void add_descales(const Problem& problem, NoiseModel& model) {
  const Storage& storage = problem.stored().storage;
  model.dot_width += 2 * fp32_roundoff * ((storage.q_descale ? 1 : 0) + (storage.k_descale ? 1 : 0));
  if (storage.v_descale) model.value_error = 2 * fp32_roundoff;
}

void add_dropout(const Dropout& dropout, const Profile& profile, NoiseModel& model) {
  // fp32 rounds p, 1 - p, the reciprocal and the product.
  model.gain_error = (dropout.p * dropout.factor() + 3) * fp32_roundoff;
  if (!profile.has(Site::rounded_dropout)) return;
  // Either the factor or 1 - p may be the number that is rounded.
  model.gain_error += std::max(std::abs(round_to(dropout.factor(), model.input) / dropout.factor() - 1),
                               std::abs((1 - dropout.p) / round_to(1 - dropout.p, model.input) - 1));
  // A factor near 1 moves a rounded P by a part of an ulp that changes slowly with P, so unequal weights round alike.
  model.gain_error += model.input.unit_roundoff();
  model.rounds_dropout = true;
}

void add_quantised_sites(const Problem& problem, const Profile& profile, NoiseModel& model) {
  const auto& [q, k, v, storage, dtype] = problem.stored();
  if (storage.v_descale && profile.has(Site::descaled_output) && !model.replay.dequantised.values) {
    const std::vector<double> descales = storage.v_descale->values();
    const auto rounds = [](double descale) { return descale != std::exp2(std::logb(descale)); };
    model.stored.output = model.stored.output || std::ranges::any_of(descales, rounds);
    model.least_weight_step /= std::min(1.0, std::ranges::min(descales));
  }
  if (is_fp8(v.dtype()) && profile.has(Site::fp8_weights)) {
    model.weights = float_format(v.dtype());
    model.weight_roundoff = model.weights.unit_roundoff();
    model.least_weight_step = ulp(0, model.weights) / (profile.has(Site::underflowing_weights) ? 1 : 128);
    model.tests_tilt = false;
  }
  if (!profile.has(Site::fp8_sums)) return;
  if (is_fp8(v.dtype())) model.narrow_sum_ulp = fp8_sum_ulp;
  if (is_fp8(q.dtype()) && is_fp8(k.dtype())) {
    // As dot_width() has it for fp32.
    model.dot_width += std::sqrt(static_cast<double>(problem.shape().head_dim)) / 2 * fp8_sum_ulp;
    model.tests_tilt = false;
  }
}

}  // namespace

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
  model.weights = model.input;
  add_descales(problem, model);
  if (problem.dropout()) add_dropout(*problem.dropout(), profile, model);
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
  if (model.rounds_dropout) ++model.weight_roundings;
  add_quantised_sites(problem, profile, model);
  // The rounding of P is then the one large term.
  model.is_sparing =
      !spec.pools_every_row && model.weight_roundoff > 0 && !model.stores_sums() && model.narrow_sum_ulp == 0;
  return model;
}

NoiseModel backward_noise_model(const Problem& problem, const BudgetSpec& spec) {
  NoiseModel model = noise_model(problem, spec);
  const Profile& profile = spec.profile;
  model.tests_tilt = model.is_sparing = false;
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
