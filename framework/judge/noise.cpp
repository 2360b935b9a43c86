#include "framework/judge/noise.hpp"

#include <algorithm>
#include <cmath>

#include "framework/base/core/parallel.hpp"
#include "framework/base/numeric/rounding.hpp"

namespace attnparity::inline judge {
namespace {

/// The nominal chance that an honest stack rises above the band at any layer.
constexpr double band_alpha = 1e-3;

/// `tensor` in fp64, with each element times 1 + an error uniform in +/- half_width.
Tensor perturbed(const Tensor& tensor, double half_width, const Random& random) {
  Tensor result = Tensor::zeros(DType::fp64, tensor.shape());
  const Index heads = tensor.size(1);
  const Index length = tensor.size(2);
  const Index dim = tensor.size(3);
  parallel_for(tensor.size(0) * heads, [&](Index slice) {
    for (Index i = 0; i < length; ++i) {
      const Index first = (slice * length + i) * dim;
      const std::span<double> row(result.data<double>() + first, dim);
      tensor.read({slice / heads, slice % heads, i}, row);
      for (Index d = 0; d < dim; ++d) row[d] *= 1 + half_width * (2 * random.uniform(first + d) - 1);
    }
  });
  return result;
}

/// Errors below fp64's own are all alike, and 0 has no logarithm.
double log_error(double error) { return std::log(std::max(error, fp64_format.unit_roundoff())); }

struct Moments {
  double mean = 0;
  double variance = 0;
};

Moments log_moments(const std::vector<double>& errors) {
  const auto count = static_cast<double>(errors.size());
  Moments moments;
  for (const double error : errors) moments.mean += log_error(error) / count;
  for (const double error : errors) moments.variance += std::pow(log_error(error) - moments.mean, 2) / (count - 1);
  return moments;
}

/// A value that Student's t exceeds with a chance of at most `alpha`. That event is a cap on a sphere, whose share
/// of the surface is at most (1 + t^2 / freedom)^(-freedom / 2) / 2.
double student_limit(double alpha, double freedom) {
  return std::sqrt(freedom * (std::pow(2 * alpha, -2 / freedom) - 1));
}

}  // namespace

// A rounding inside the kernel is replaced by a change of the inputs that gives the output the same variance, so the
// exact oracle does the rest. With u the input type's unit roundoff, e fp32's, and n the keys:
// - Rounding P multiplies each term p v by 1 +/- u, and so does a change of v by that much. The approximate exp
//   (variance eps^2 / 2) and the at most n fp32 sums that a term passes through add to its variance.
// - The judge allows a logit an error of e (2 + sqrt(D) / 2) x scale x |q||k|. Changing each element of q by a share
//   w changes the logit by w x scale x |q||k| / sqrt(D) in the mean square, which gives w.
// - Where the terms share a sign, those n sums err in proportion to the output itself.
// Only the first matters for 16-bit inputs, and only the others for fp32.
Tensor noisy_attention(const Problem& problem, const OracleFactory& make_oracle, const Random& random) {
  const double u = float_format(problem.dtype()).unit_roundoff();
  const double exp_error = is_16_bit_float(problem.dtype()) ? Profile{}.exp_error : 0;
  const double root_dim = std::sqrt(static_cast<double>(problem.shape().head_dim));
  const double sums = fp32_roundoff * std::sqrt(static_cast<double>(problem.shape().kv_len));
  const double terms = std::sqrt(u * u + 1.5 * exp_error * exp_error + sums * sums);

  const auto oracle = make_oracle(
      problem.with_inputs(perturbed(problem.q(), dot_width(problem.shape().head_dim) * root_dim, random.stream("q")),
                          problem.k().to(DType::fp64), perturbed(problem.v(), terms, random.stream("v"))));
  return perturbed(oracle->exact().out, sums, random.stream("out")).to(problem.dtype());
}

bool rounds_more_than_noise(const Profile& profile) {
  const Profile fused;
  const auto is_beyond = [&](const SiteInfo& info) {
    // The stacks have one rounding of P, and no backward pass.
    const bool is_in_stacks = fused.has(info.site) || info.site == Site::normalised_weights;
    return profile.has(info.site) && !is_in_stacks && !is_of_backward(info.site);
  };
  return std::ranges::any_of(site_infos(), is_beyond) || profile.exp_error > fused.exp_error;
}

// Honest kernels lie between the stack that rounds once and the noisy stacks, give or take chance. Chance is a
// prediction interval for one more log error, taken as normal, with band_alpha shared among the layers. A few stacks
// say little about one layer's variance, so it is pooled over the layers; a layer that scatters more keeps its own.
NoiseBand noise_band(const std::vector<NoiseSample>& layers) {
  const auto depth = static_cast<double>(layers.size());
  const auto stacks = static_cast<double>(layers.front().noisy.size());
  double pooled_variance = 0;
  for (const NoiseSample& layer : layers) pooled_variance += log_moments(layer.noisy).variance / depth;
  const double limit = student_limit(band_alpha / depth, (stacks - 1) * depth);

  NoiseBand band;
  for (const NoiseSample& layer : layers) {
    const Moments moments = log_moments(layer.noisy);
    const double chance = std::exp(limit * std::sqrt(std::max(moments.variance, pooled_variance) * (1 + 1 / stacks)));
    const auto [least, most] = std::minmax({layer.rounded_once, std::exp(moments.mean)});
    band.low.push_back(least / chance);
    band.high.push_back(most * chance);
  }
  return band;
}

}  // namespace attnparity::inline judge
