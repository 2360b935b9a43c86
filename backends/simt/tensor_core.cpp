#include "backends/simt/tensor_core.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <string>

#include "framework/base/core/error.hpp"
#include "framework/base/numeric/rounding.hpp"

namespace attnparity::simt {
namespace {

using Operands = std::span<const float>;

constexpr int fp32_fraction_bits = 23;
constexpr int fp32_least_exponent = -126;
constexpr auto only_nan = std::bit_cast<float>(0x7FFFFFFF);

int least_normal_exponent(OperandType type) {
  if (type == OperandType::e4m3) return -6;
  return type == OperandType::fp16 || type == OperandType::e5m2 ? -14 : fp32_least_exponent;
}

int exponent_of(float x, int least) { return std::max(std::ilogb(x), least); }

float cut_toward_zero(double x, int fraction_bits) {
  constexpr float infinity = std::numeric_limits<float>::infinity();
  if (std::abs(x) >= 0x1p128) return x < 0 ? -infinity : infinity;
  const auto nearest = static_cast<float>(x);
  const float in_fp32 = std::abs(nearest) > std::abs(x) ? std::nextafter(nearest, 0.0F) : nearest;
  const std::uint32_t kept_bits = ~std::uint32_t{0} << (fp32_fraction_bits - fraction_bits);
  const auto result = std::bit_cast<float>(std::bit_cast<std::uint32_t>(in_fp32) & kept_bits);
  return result == 0 ? 0 : result;  // A tensor core has no -0.
}

/// c + a.b, for at most N products.
float fused_step(const TensorCoreModel& model, Operands a, Operands b, float c) {
  const auto product = [&](std::size_t k) { return static_cast<double>(a[k]) * b[k]; };

  double ordinary_sum = c;  // No finite terms can overflow it.
  for (std::size_t k = 0; k < a.size(); ++k) ordinary_sum += product(k);
  if (std::isnan(ordinary_sum)) return only_nan;
  if (std::isinf(ordinary_sum)) return static_cast<float>(ordinary_sum);

  // A product's exponent is the sum of its factors': it is not normalised.
  const int least = model.least_operand_exponent;
  int largest = model.least_exponent;
  if (c != 0) largest = std::max(largest, exponent_of(c, fp32_least_exponent));
  for (std::size_t k = 0; k < a.size(); ++k) {
    if (product(k) != 0) largest = std::max(largest, exponent_of(a[k], least) + exponent_of(b[k], least));
  }

  const double unit = std::ldexp(1.0, largest - model.fraction_bits);
  double units = std::trunc(c / unit);
  for (std::size_t k = 0; k < a.size(); ++k) units += std::trunc(product(k) / unit);
  return cut_toward_zero(model.sums_in_fp16 ? round_to(units * unit, fp16_format) : units * unit,
                         model.sum_fraction_bits);
}

constexpr std::size_t widened_depth = 2 * std::size_t{mma_depth};

/// c + a.b, for the at most 32 products of an fp8 instruction that runs as two of fp16.
float widened_instruction(const TensorCoreModel& model, Operands a, Operands b, float c) {
  float a_half[2][mma_depth] = {};
  float b_half[2][mma_depth] = {};
  for (std::size_t k = 0; k < a.size(); ++k) {
    const std::size_t half = k / 2 % 2;
    const std::size_t place = k / 4 * 2 + k % 2;
    a_half[half][place] = a[k];
    b_half[half][place] = b[k];
  }
  const float first = fused_step(model, a_half[0], b_half[0], 0);
  const float sum = c + fused_step(model, a_half[1], b_half[1], first);
  return std::isnan(sum) ? only_nan : sum;
}

}  // namespace

TensorCoreModel model_of(TensorCore core, OperandType type, MmaInstruction instruction) {
  const bool is_fp8 = type == OperandType::e4m3 || type == OperandType::e5m2;
  if (is_fp8 && core == TensorCore::a100) throw InputError("type must be bf16, fp16 or tf32 on an A100, got fp8");
  if (instruction == MmaInstruction::wgmma && core != TensorCore::h100) {
    throw InputError("instruction wgmma needs an H100, got another GPU");
  }
  if (instruction == MmaInstruction::tcgen05 && core != TensorCore::b200) {
    throw InputError("instruction tcgen05 needs a B200, got another GPU");
  }

  const bool before_hopper = core == TensorCore::a100 || core == TensorCore::ada;
  const bool widens = is_fp8 && !before_hopper && instruction == MmaInstruction::mma_sync;
  const bool keeps_13_bits = is_fp8 && !widens && core != TensorCore::b200;
  const int operand_bytes = type == OperandType::tf32 ? 4 : (is_fp8 && !widens ? 1 : 2);
  const int bytes_per_step = before_hopper ? 16 : 32;
  return {.products_per_step = bytes_per_step / operand_bytes,
          .fraction_bits = keeps_13_bits ? 13 : (before_hopper ? 24 : 25),
          .sum_fraction_bits = keeps_13_bits ? 13 : fp32_fraction_bits,
          .least_exponent = before_hopper ? -132 : -133,
          .least_operand_exponent = least_normal_exponent(widens ? OperandType::fp16 : type),
          .widens_to_fp16 = widens};
}

float tensor_core_dot(const TensorCoreModel& model, Operands a, Operands b, float c) {
  if (a.size() != b.size()) {
    throw InputError("b must be as long as a (" + std::to_string(a.size()) + "), got " + std::to_string(b.size()));
  }
  const std::size_t depth = model.widens_to_fp16 ? widened_depth : model.products_per_step;
  const auto accumulate = model.widens_to_fp16 ? widened_instruction : fused_step;
  for (std::size_t first = 0; first < a.size(); first += depth) {
    const std::size_t count = std::min(depth, a.size() - first);
    c = accumulate(model, a.subspan(first, count), b.subspan(first, count), c);
  }
  return c;
}

}  // namespace attnparity::simt
