#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>

#include "framework/base/numeric/dtype.hpp"

namespace attnparity::inline base {

inline constexpr double infinity = std::numeric_limits<double>::infinity();

/// A binary floating-point format with gradual underflow.
struct FloatFormat {
  double epsilon;     ///< The spacing of its values in [1, 2).
  double min_normal;  ///< Below this the spacing stops shrinking.
  double max_finite;

  constexpr double unit_roundoff() const { return epsilon / 2; }
  bool operator==(const FloatFormat&) const = default;
};

inline constexpr FloatFormat e4m3_format{0x1p-3, 0x1p-6, 448};
inline constexpr FloatFormat e5m2_format{0x1p-2, 0x1p-14, 57344};
inline constexpr FloatFormat fp16_format{0x1p-10, 0x1p-14, 65504};
inline constexpr FloatFormat bf16_format{0x1p-7, 0x1p-126, 0x1.FEp127};
inline constexpr FloatFormat tf32_format{0x1p-10, 0x1p-126, 0x1.FFCp127};
inline constexpr FloatFormat fp32_format{0x1p-23, 0x1p-126, 0x1.FFFFFEp127};
inline constexpr FloatFormat fp64_format{0x1p-52, 0x1p-1022, std::numeric_limits<double>::max()};

inline constexpr double fp32_roundoff = fp32_format.unit_roundoff();

/// The half-width of the error of a dot product, over the product of its operands' norms: `dim` additions, each off
/// by up to fp32's roundoff of a partial sum that averages half of that; then a scale, and the product with it.
inline double dot_width(std::int64_t dim) { return (std::sqrt(static_cast<double>(dim)) / 2 + 2) * fp32_roundoff; }

/// `dtype` must be a floating-point type.
constexpr FloatFormat float_format(DType dtype) {
  if (is_fp8(dtype)) return dtype == DType::e4m3 ? e4m3_format : e5m2_format;
  if (dtype == DType::fp16) return fp16_format;
  if (dtype == DType::bf16) return bf16_format;
  return dtype == DType::fp32 ? fp32_format : fp64_format;
}

/// The spacing of the format's values at |x|; at a power of two, the spacing above it.
inline double ulp(double x, const FloatFormat& format) {
  const auto binade = std::bit_cast<double>(std::bit_cast<std::uint64_t>(x) & 0x7FF0000000000000);
  return std::max(binade, format.min_normal) * format.epsilon;
}

/// Ties to even, with no upper limit, for a format narrower than fp64. Beside 2^52 ulps, fp64's own spacing is one ulp
/// of the format, so fp64's addition does the rounding.
inline double round_magnitude(double magnitude, const FloatFormat& format) {
  const double shift = ulp(magnitude, format) * 0x1p52;
  return (magnitude + shift) - shift;
}

/// The nearest value of the format, ties to even, in one rounding. Overflow gives infinity; NaN stays NaN.
inline double round_to(double x, const FloatFormat& format) {
  if (format.epsilon == fp64_format.epsilon || std::isnan(x)) return x;
  const double rounded = round_magnitude(std::min(std::abs(x), 2 * format.max_finite), format);
  return std::copysign(rounded > format.max_finite ? infinity : rounded, x);
}

inline double round_to(double x, DType dtype) { return round_to(x, float_format(dtype)); }

inline double decode_bf16(std::uint16_t bits) { return std::bit_cast<float>(std::uint32_t{bits} << 16); }

inline double decode_fp16(std::uint16_t bits) {
  const std::uint64_t sign = static_cast<std::uint64_t>(bits & 0x8000) << 48;
  const std::uint64_t rest = bits & 0x7FFF;
  if (rest >= 0x7C00) return std::bit_cast<double>(sign | 0x7FF0000000000000 | (rest << 42));
  if (rest < 0x400) return static_cast<double>(rest) * (sign != 0 ? -0x1p-24 : 0x1p-24);
  return std::bit_cast<double>(sign | ((rest + ((1023 - 15) << 10)) << 42));
}

/// Rounds as round_to does.
inline std::uint16_t encode_bf16(double x) {
  if (std::isnan(x)) return 0x7FC0;
  return static_cast<std::uint16_t>(std::bit_cast<std::uint32_t>(static_cast<float>(round_to(x, bf16_format))) >> 16);
}

inline std::uint16_t encode_fp16(double x) {
  if (std::isnan(x)) return 0x7E00;
  const std::uint16_t sign = std::signbit(x) ? 0x8000 : 0;
  const double magnitude = std::abs(round_to(x, fp16_format));
  if (magnitude == infinity) return sign | 0x7C00;
  if (magnitude < fp16_format.min_normal) return sign | static_cast<std::uint16_t>(magnitude * 0x1p24);
  return sign | static_cast<std::uint16_t>((std::bit_cast<std::uint64_t>(magnitude) >> 42) - ((1023 - 15) << 10));
}

/// The high byte of an fp16.
inline double decode_e5m2(std::uint8_t bits) { return decode_fp16(static_cast<std::uint16_t>(bits << 8)); }
inline std::uint8_t encode_e5m2(double x) {
  return static_cast<std::uint8_t>(encode_fp16(round_to(x, e5m2_format)) >> 8);
}

/// Over 256, it is an fp16 whose highest bit of exponent is clear. It has no infinity, so overflow gives NaN.
inline double decode_e4m3(std::uint8_t bits) {
  if ((bits & 0x7F) == 0x7F) return std::numeric_limits<double>::quiet_NaN();
  return 256 * decode_fp16(static_cast<std::uint16_t>((bits & 0x80) << 8 | (bits & 0x7F) << 7));
}
inline std::uint8_t encode_e4m3(double x) {
  const double rounded = round_to(x, e4m3_format);
  if (!std::isfinite(rounded)) return 0x7F;
  const std::uint16_t half = encode_fp16(rounded / 256);
  return static_cast<std::uint8_t>((half >> 8 & 0x80) | (half >> 7 & 0x7F));
}

}  // namespace attnparity::inline base
