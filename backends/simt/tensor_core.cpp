#include "backends/simt/tensor_core.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

namespace attnparity::simt {
namespace {

int exponent_of(float x, int least) { return std::max(std::ilogb(x), least); }

float round_toward_zero(double x) {
  constexpr float infinity = std::numeric_limits<float>::infinity();
  if (std::abs(x) >= 0x1p128) return x < 0 ? -infinity : infinity;
  const auto nearest = static_cast<float>(x);
  const float result = std::abs(nearest) > std::abs(x) ? std::nextafter(nearest, 0.0F) : nearest;
  return result == 0 ? 0 : result;  // A tensor core has no -0.
}

}  // namespace

float tensor_core_step(const TensorCoreModel& model, OperandType type, std::span<const float> a,
                       std::span<const float> b, float c) {
  const auto product = [&](std::size_t k) { return static_cast<double>(a[k]) * b[k]; };

  double ordinary_sum = c;  // No finite terms can overflow it.
  for (std::size_t k = 0; k < a.size(); ++k) ordinary_sum += product(k);
  if (std::isnan(ordinary_sum)) return std::bit_cast<float>(0x7FFFFFFF);
  if (std::isinf(ordinary_sum)) return static_cast<float>(ordinary_sum);

  // A product's exponent is the sum of its factors': it is not normalised.
  int largest = model.least_exponent;
  if (c != 0) largest = std::max(largest, exponent_of(c, std::numeric_limits<float>::min_exponent - 1));
  for (std::size_t k = 0; k < a.size(); ++k) {
    if (product(k) == 0) continue;
    largest = std::max(largest, exponent_of(a[k], least_exponent(type)) + exponent_of(b[k], least_exponent(type)));
  }

  const double unit = std::ldexp(1.0, largest - model.fraction_bits);
  double units = std::trunc(c / unit);
  for (std::size_t k = 0; k < a.size(); ++k) units += std::trunc(product(k) / unit);
  return round_toward_zero(units * unit);
}

}  // namespace attnparity::simt
