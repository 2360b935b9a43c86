#include "tests/backends/cuda/gradient_bounds.hpp"

#include <algorithm>
#include <cmath>
#include <vector>

#include "framework/base/numeric/rounding.hpp"
#include "reference/reference.hpp"

namespace attnparity::testing {
namespace {

constexpr double fp32_roundoff = fp32_format.unit_roundoff();

/// The output for values that are the identity: P itself, [B, Hq, Lq, Lk].
Tensor weights_of(const Problem& problem) {
  const Index keys = problem.shape().kv_len;
  const Tensor identity = Tensor::zeros(problem.dtype(), {keys, keys});
  for (Index j = 0; j < keys; ++j) identity.set({j, j}, 1);
  const Tensor v = identity.broadcast_to({problem.shape().batch, problem.shape().kv_heads, keys, keys});
  return plain_attention({problem.q(), problem.k(), v, problem.mask(), problem.terms()}).out;
}

struct Dot {
  double value = 0;
  double magnitude = 0;  ///< The sum of its terms' magnitudes.
};

Dot dot(const double* a, const double* b, Index count) {
  Dot result;
  for (Index i = 0; i < count; ++i) {
    result.value += a[i] * b[i];
    result.magnitude += std::abs(a[i] * b[i]);
  }
  return result;
}

void add_magnitudes(double* bounds, double factor, const double* values, Index count) {
  for (Index i = 0; i < count; ++i) bounds[i] += factor * std::abs(values[i]);
}

Index count_outside(const Tensor& got, const Tensor& exact, const std::vector<double>& bounds) {
  const std::vector<double> values = got.values();
  Index count = 0;
  for (std::size_t i = 0; i < values.size(); ++i) {
    const double bound = ulp(values[i], float_format(got.dtype())) / 2 + bounds[i];
    if (!(std::isfinite(values[i]) && std::abs(values[i] - exact.data<double>()[i]) <= bound)) ++count;
  }
  return count;
}

}  // namespace

GradientBounds::GradientBounds(const Problem& problem, double largest_score)
    : problem_(problem),
      // A score and the LSE are each off by at most 8 fp32 roundings of the largest score.
      weight_error_(std::expm1(16 * fp32_roundoff * largest_score)),
      exact_(plain_gradients(problem)),
      weights_(weights_of(problem)) {}

Violations GradientBounds::violations(const Outputs& outputs, Roundings roundings) const {
  const auto [batch, q_heads, kv_heads, q_len, kv_len, dim, value_dim, lengths] = problem_.shape();
  const bool fused = roundings == Roundings::fused;
  const FloatFormat format = fused ? float_format(problem_.dtype()) : fp32_format;
  const double relative = weight_error_ + format.unit_roundoff();
  const double underflow = std::max(ulp(0, format), fp32_format.min_normal);
  const std::vector<double> q = problem_.q().values();
  const std::vector<double> k = problem_.k().values();
  const std::vector<double> v = problem_.v().values();
  const std::vector<double> dout = problem_.dout()->values();
  const std::vector<double> out = outputs.out.values();
  std::vector<double> dq(q.size());
  std::vector<double> dk(k.size());
  std::vector<double> dv(v.size());
  std::vector<Dot> dp(kv_len);
  for (Index row = 0; row < batch * q_heads * q_len; ++row) {
    const Index first_key = row / q_len / (q_heads / kv_heads) * kv_len;
    const double* p = weights_.data<double>() + row * kv_len;
    Dot delta;
    for (Index j = 0; j < kv_len; ++j) {
      dp[j] = p[j] > 0 ? dot(&dout[row * value_dim], &v[(first_key + j) * value_dim], value_dim) : Dot{};
      delta = {delta.value + p[j] * dp[j].value, delta.magnitude + p[j] * dp[j].magnitude};
    }
    const double delta_error =
        fused ? std::abs(dot(&dout[row * value_dim], &out[row * value_dim], value_dim).value - delta.value) : 0;
    for (Index j = 0; j < kv_len; ++j) {
      if (p[j] == 0) continue;
      const double difference_error = delta_error + weight_error_ * (dp[j].magnitude + delta.magnitude);
      const double ds_error =
          p[j] * (relative * std::abs(dp[j].value - delta.value) + (1 + relative) * difference_error) + underflow;
      const Index key = first_key + j;
      add_magnitudes(&dq[row * dim], std::abs(problem_.scale()) * ds_error, &k[key * dim], dim);
      add_magnitudes(&dk[key * dim], std::abs(problem_.scale()) * ds_error, &q[row * dim], dim);
      add_magnitudes(&dv[key * value_dim], relative * p[j] + underflow, &dout[row * value_dim], value_dim);
    }
  }
  const Gradients& got = outputs.gradients;
  return {count_outside(*got.dq, *exact_.dq, dq), count_outside(*got.dk, *exact_.dk, dk),
          count_outside(*got.dv, *exact_.dv, dv)};
}

}  // namespace attnparity::testing
