// What the forward and backward passes do alike to a tile.
#pragma once

#include <bit>
#include <cstdint>
#include <numbers>
#include <span>
#include <vector>

#include "backends/faulty/kernel.hpp"
#include "framework/base/linalg/gemm.hpp"

namespace attnparity::faulty {

inline constexpr float log2e = std::numbers::log2e_v<float>;

/// e^x, without branches so that it vectorises. 2^f is Taylor's series, good to 6e-9 for |f| <= 1/2.
inline float tile_exp(float x) {
  constexpr float to_integer = 0x1.8p23F;  // Added to a small number, it leaves the nearest integer in the low bits.
  const float power = x * log2e;
  const float shifted = power + to_integer;
  const float r = (power - (shifted - to_integer)) * std::numbers::ln2_v<float>;
  const float tail = 1.0F / 24 + r * (1.0F / 120 + r * (1.0F / 720 + r * (1.0F / 5040)));
  const float series = 1 + r * (1 + r * (0.5F + r * (1.0F / 6 + r * tail)));
  const auto whole = std::bit_cast<float>((std::bit_cast<std::uint32_t>(shifted) + 127) << 23);
  const float finite = power < -126 ? 0 : series * whole;
  return power > 127 ? never : finite;
}

/// A tensor [B, H, L, channels] as contiguous fp32, as it is or with its last two axes swapped.
Tensor packed(const Tensor& tensor);
Tensor packed_transposed(const Tensor& tensor);
/// One head of a packed tensor.
MatrixView<float> head_matrix(const Tensor& tensor, Index b, Index h);

bool any_set(MatrixView<const std::uint8_t> flags);
void add_to(float* sums, std::span<const float> terms);
void scale_all(std::span<float> values, float factor);
void round_all(std::span<float> values, DType dtype);
/// round_all for the factors of a product, P and dS. It vectorises, and does not overflow where fp16 would.
void round_factors(std::span<float> values, DType dtype);

/// The scores of one head.
class Scores {
 public:
  Scores(const Call& call, Index b, Index h);

  /// Turns the dot products of a query with the keys from `first` on into their scores.
  void from_dots(std::span<float> dots, Index q_idx, Index first);
  /// Multiplies gradients of the scores last made by the derivative of their softcap.
  void apply_cap_slope(std::span<float> gradients) const;

 private:
  void cap(std::span<float> scores);
  void add_bias(std::span<float> scores, Index q_idx, Index first);

  const Steps& steps_;
  const ScoreTerms& terms_;
  Index b_;
  Index h_;
  Index diagonal_;  ///< Lk - Lq.
  std::vector<double> bias_;
  std::vector<float> tanh_;
};

}  // namespace attnparity::faulty
