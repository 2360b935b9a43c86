#include "framework/base/numeric/rounding.hpp"

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>

#include "framework/base/core/random.hpp"

namespace attnparity {
namespace {

struct Codec {
  FloatFormat format;
  int fraction_bits;
  int exponent_bias;
  std::uint16_t infinity_bits;
  double (*decode)(std::uint16_t);
  std::uint16_t (*encode)(double);

  /// By IEEE 754's definition. For infinity's bits it gives the power of two that overflow is judged against.
  double value(int bits) const {
    const int exponent = bits >> fraction_bits;
    const int significand = (bits & ((1 << fraction_bits) - 1)) + (exponent > 0 ? 1 << fraction_bits : 0);
    return std::ldexp(significand, std::max(exponent, 1) - exponent_bias - fraction_bits);
  }
};

const Codec bf16{bf16_format, 7, 127, 0x7F80, decode_bf16, encode_bf16};
const Codec fp16{fp16_format, 10, 15, 0x7C00, decode_fp16, encode_fp16};

TEST_CASE("every finite fp8 value is kept, and a tie goes to the even code") {
  struct Narrow {
    double (*decode)(std::uint8_t);
    std::uint8_t (*encode)(double);
    std::uint8_t largest_code;
    double largest;
  };
  for (const auto& [decode, encode, largest_code, largest] :
       {Narrow{decode_e4m3, encode_e4m3, 0x7E, 448}, Narrow{decode_e5m2, encode_e5m2, 0x7B, 57344}}) {
    CHECK(decode(largest_code) == largest);
    CHECK_FALSE(std::isfinite(decode(encode(1.2 * largest))));
    CHECK(std::isnan(decode(encode(std::nan("")))));
    for (std::uint8_t code = 0; code < largest_code; ++code) {
      CHECK(encode(-decode(code)) == (code | 0x80));
      CHECK(encode((decode(code) + decode(code + 1)) / 2) == code + code % 2);
    }
  }
}

TEST_CASE("every 16-bit value, every tie and both neighbours of each tie round to nearest even") {
  const Codec codec = GENERATE(bf16, fp16);
  int wrong = 0;
  const auto expect = [&](double x, int bits) {
    for (const int sign : {0, 0x8000}) {
      const double input = sign != 0 ? -x : x;
      const double rounded = round_to(input, codec.format);
      if (codec.encode(input) != (bits | sign) || rounded != codec.decode(bits | sign) ||
          std::signbit(rounded) != (sign != 0)) {
        ++wrong;
      }
    }
  };
  for (int bits = 0; bits < codec.infinity_bits; ++bits) {
    const double low = codec.value(bits);
    const double high = codec.value(bits + 1);
    const double tie = (low + high) / 2;
    if (codec.decode(bits) != low || ulp(low, codec.format) != high - low) ++wrong;
    expect(low, bits);
    expect(std::nextafter(tie, low), bits);
    expect(tie, bits + bits % 2);
    expect(std::nextafter(tie, high), bits + 1);
  }
  expect(1e300, codec.infinity_bits);
  expect(infinity, codec.infinity_bits);
  expect(1e-300, 0);
  CHECK(wrong == 0);
}

TEST_CASE("every NaN stays NaN") {
  const Codec codec = GENERATE(bf16, fp16);
  int lost = 0;
  for (int bits = codec.infinity_bits + 1; bits < 0x8000; ++bits) {
    for (const int sign : {0, 0x8000}) {
      const double x = codec.decode(bits | sign);
      if (!std::isnan(round_to(x, codec.format)) || !std::isnan(codec.decode(codec.encode(x)))) ++lost;
    }
  }
  CHECK(lost == 0);
}

TEST_CASE("rounding to fp32 agrees with the hardware, from subnormals to overflow") {
  const Random random(1);
  int wrong = 0;
  for (Index i = 0; i < 100000; ++i) {
    const double x = std::ldexp(random.normal(2 * i), static_cast<int>(random.below(2 * i + 1, 290)) - 160);
    if (round_to(x, fp32_format) != static_cast<float>(x)) ++wrong;
  }
  CHECK(wrong == 0);
}

}  // namespace
}  // namespace attnparity
