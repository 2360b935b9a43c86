#include <algorithm>
#include <attnparity/simt.cuh>
#include <catch2/catch_test_macros.hpp>
#include <cmath>

#include "framework/base/core/random.hpp"
#include "framework/base/numeric/rounding.hpp"

namespace attnparity {
namespace {

/// Over [low, high], at evenly spread values and at evenly spread bit patterns. A NaN counts as infinite.
double worst_ulp(float (*function)(float), double (*exact)(double), float low, float high) {
  const Random random(1);
  double worst = 0;
  for (Index i = 0; i < 200'000; ++i) {
    const float x = i % 2 == 0 ? static_cast<float>(low + (static_cast<double>(high) - low) * random.uniform(i))
                               : simt::float_of(static_cast<std::uint32_t>(random.bits(i)));
    if (!(x >= low && x <= high)) continue;
    const double error = std::abs(function(x) - exact(x)) / ulp(exact(x), fp32_format);
    worst = std::isnan(error) ? infinity : std::max(worst, error);
  }
  return worst;
}

TEST_CASE("the elementary functions are within 2 ulp") {
  CHECK(worst_ulp(simt::exp2, std::exp2, -126, 127.99999F) < 2);
  CHECK(worst_ulp(simt::exp, std::exp, -87.33654F, 88.72283F) < 2);
  CHECK(worst_ulp(simt::log2, std::log2, 0x1p-149F, 0x1p127F) < 2);
  CHECK(worst_ulp(simt::log2, std::log2, 0.5F, 2) < 2);
  CHECK(worst_ulp(simt::tanh, std::tanh, -2, 2) < 2);
  CHECK(worst_ulp(simt::tanh, std::tanh, -100, 100) < 2);
  CHECK(worst_ulp([](float x) { return simt::exp2(x * simt::log2e); }, std::exp, -80, 80) > 2);
}

TEST_CASE("the elementary functions are right at their limits") {
  for (const auto function : {simt::exp2, simt::exp}) {
    CHECK(function(0) == 1);
    CHECK(function(-127) == 0);
    CHECK(function(-simt::infinity) == 0);
    CHECK(function(128) == simt::infinity);
    CHECK(function(simt::infinity) == simt::infinity);
  }
  CHECK(simt::log2(1) == 0);
  CHECK(simt::log2(0) == -simt::infinity);
  CHECK(simt::log2(simt::infinity) == simt::infinity);
  CHECK(std::isnan(simt::log2(-1)));
  CHECK(simt::tanh(-simt::infinity) == -1);
  for (const auto function : {simt::exp2, simt::exp, simt::log2, simt::tanh}) CHECK(std::isnan(function(NAN)));
}

/// On every value of T, on the ties between them, and on the floats beside those.
template <class T>
Index conversion_mismatches(double (*decode)(std::uint16_t), std::uint16_t (*encode)(double)) {
  Index mismatches = 0;
  for (std::uint32_t bits = 0; bits <= 0xFFFF; ++bits) {
    const double value = decode(bits);
    const float wide = simt::widen(T{static_cast<std::uint16_t>(bits)});
    if (std::isnan(value)) {
      mismatches += !std::isnan(wide) || simt::narrow<T>(wide).bits != 0x7FFF;
      continue;
    }
    mismatches += simt::bits_of(wide) != simt::bits_of(static_cast<float>(value)) || simt::narrow<T>(wide).bits != bits;
    if (std::isinf(value)) continue;
    const double step = std::isinf(decode(bits + 1)) ? value - decode(bits - 1) : decode(bits + 1) - value;
    const auto tie = static_cast<float>(value + step / 2);
    for (const float x : {tie, std::nextafter(tie, 0.0F), std::nextafter(tie, 2 * tie), 3 * tie}) {
      mismatches += simt::narrow<T>(x).bits != encode(x);
    }
  }
  return mismatches;
}

TEST_CASE("conversions round to nearest, ties to even") {
  CHECK(conversion_mismatches<simt::Bf16>(decode_bf16, encode_bf16) == 0);
  CHECK(conversion_mismatches<simt::Fp16>(decode_fp16, encode_fp16) == 0);
  CHECK(simt::pack<simt::Bf16>(1, -2) == 0xC0003F80);
}

}  // namespace
}  // namespace attnparity
