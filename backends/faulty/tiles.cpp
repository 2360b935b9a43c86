#include "backends/faulty/tiles.hpp"

#include <cmath>

#include "framework/base/numeric/rounding.hpp"

namespace attnparity::faulty {

Tensor packed(const Tensor& tensor) { return tensor.to(DType::fp32).contiguous(); }

Tensor packed_transposed(const Tensor& tensor) { return packed(tensor.permuted({0, 1, 3, 2})); }

MatrixView<float> head_matrix(const Tensor& tensor, Index b, Index h) {
  return {tensor.data<float>() + tensor.offset_elems({b, h}), tensor.size(2), tensor.size(3), tensor.size(3)};
}

bool any_set(MatrixView<const std::uint8_t> flags) {
  std::uint8_t any = 0;
  for (Index i = 0; i < flags.rows && any == 0; ++i) {
    const std::uint8_t* row = flags.row(i);
#pragma omp simd reduction(| : any)
    for (Index j = 0; j < flags.cols; ++j) any |= row[j];
  }
  return any != 0;
}

void add_to(float* sums, std::span<const float> terms) {
  const float* x = terms.data();
  const Index count = std::ssize(terms);
#pragma omp simd
  for (Index j = 0; j < count; ++j) sums[j] += x[j];
}

void scale_all(std::span<float> values, float factor) {
  float* x = values.data();
  const Index count = std::ssize(values);
#pragma omp simd
  for (Index j = 0; j < count; ++j) x[j] *= factor;
}

void round_all(std::span<float> values, DType dtype) {
  for (float& x : values) x = static_cast<float>(round_to(x, dtype));
}

void round_factors(std::span<float> values, DType dtype) {
  if (!is_16_bit_float(dtype)) return;
  const FloatFormat format = float_format(dtype);
  const auto min_normal = static_cast<float>(format.min_normal);
  const auto to_shift = static_cast<float>(format.epsilon * 0x1.8p23);
  float* x = values.data();
  const Index count = std::ssize(values);
#pragma omp simd
  for (Index j = 0; j < count; ++j) {
    const auto binade = std::bit_cast<float>(std::bit_cast<std::uint32_t>(x[j]) & 0x7F800000);
    const float shift = (binade > min_normal ? binade : min_normal) * to_shift;
    x[j] = (x[j] + shift) - shift;
  }
}

Scores::Scores(const Call& call, Index b, Index h)
    : steps_(call.steps),
      terms_(call.terms),
      b_(b),
      h_(h),
      diagonal_(call.k.size(2) - call.q.size(2)),
      bias_(steps_.tile_keys),
      tanh_(steps_.tile_keys) {}

void Scores::from_dots(std::span<float> dots, Index q_idx, Index first) {
  if (steps_.dot_type) round_all(dots, *steps_.dot_type);
  scale_all(dots, static_cast<float>(*terms_.scale));
  if (!steps_.cap_after_bias) cap(dots);
  add_bias(dots, q_idx, first);
  if (steps_.cap_after_bias) cap(dots);
  if (steps_.score_type) round_all(dots, *steps_.score_type);
}

void Scores::apply_cap_slope(std::span<float> gradients) const {
  if (!terms_.softcap) return;
  for (Index j = 0; j < std::ssize(gradients); ++j) gradients[j] *= 1 - tanh_[j] * tanh_[j];
}

void Scores::cap(std::span<float> scores) {
  if (!terms_.softcap) return;
  const auto limit = static_cast<float>(*terms_.softcap);
  for (Index j = 0; j < std::ssize(scores); ++j) {
    tanh_[j] = std::tanh(scores[j] / limit);
    scores[j] = limit * tanh_[j];
  }
}

void Scores::add_bias(std::span<float> scores, Index q_idx, Index first) {
  if (terms_.bias) {
    terms_.bias->read({b_, h_, q_idx, first}, std::span(bias_).first(scores.size()));
    for (Index j = 0; j < std::ssize(scores); ++j) scores[j] += static_cast<float>(bias_[j]);
  }
  if (!terms_.alibi_slopes) return;
  const auto slope = static_cast<float>(terms_.alibi_slopes->at({b_, h_}));
  const Index diagonal = q_idx + diagonal_ - first;
  for (Index j = 0; j < std::ssize(scores); ++j) scores[j] -= slope * static_cast<float>(std::abs(diagonal - j));
}

}  // namespace attnparity::faulty
