#pragma once

// Elementary functions from IEEE operations alone, so that a GPU and a CPU give the same bits. Each is within 2 ulp.
// Part of <attnparity/simt.cuh>, which defines what this file uses.

#include <cmath>
#include <cstdint>

namespace attnparity::simt {
inline namespace ATTNPARITY_SIMT_TARGET {

inline constexpr float infinity = HUGE_VALF;
inline constexpr double ln2_fp64 = 0.693147180559945309417;
inline constexpr float ln2 = static_cast<float>(ln2_fp64);
inline constexpr float log2e = static_cast<float>(1 / ln2_fp64);

namespace detail {

/// Adding this rounds a small number to an integer, and leaves that integer in the sum's low bits.
inline constexpr float integer_shift = 0x1.8p23F;

/// 2^n e^r for |r| <= ln(2) / 2, given shifted = n + integer_shift. The Taylor series' next term is below 6e-9.
__device__ __forceinline__ float scaled_exp(float r, float shifted) {
  float series = fmaf(r, 1.0F / 5040, 1.0F / 720);
  series = fmaf(r, series, 1.0F / 120);
  series = fmaf(r, series, 1.0F / 24);
  series = fmaf(r, series, 1.0F / 6);
  series = fmaf(r, series, 0.5F);
  series = fmaf(r, series, 1);
  series = fmaf(r, series, 1);
  return float_of(bits_of(series) + (bits_of(shifted) << 23));
}

}  // namespace detail

/// Results below fp32's normal range are 0.
__device__ __forceinline__ float exp2(float x) {
  const float shifted = x + detail::integer_shift;
  const float power = detail::scaled_exp((x - (shifted - detail::integer_shift)) * ln2, shifted);
  return x < -126 ? 0 : (x < 128 ? power : x + infinity);
}

/// Results below fp32's normal range are 0.
__device__ __forceinline__ float exp(float x) {
  constexpr float least = -87.33654F;  // The first x whose result is normal, and the last whose result is finite.
  constexpr float greatest = 88.72283F;
  constexpr auto ln2_rest = static_cast<float>(ln2_fp64 - ln2);
  const float shifted = fmaf(x, log2e, detail::integer_shift);
  const float n = shifted - detail::integer_shift;
  const float power = detail::scaled_exp(fmaf(n, -ln2_rest, fmaf(n, -ln2, x)), shifted);
  return x < least ? 0 : (x <= greatest ? power : x + infinity);
}

__device__ __forceinline__ float log2(float x) {
  if (x == 0) return -infinity;
  if (!(x > 0)) return float_of(0x7FFFFFFF);
  if (x == infinity) return x;
  // x = 2^n (1 + f), with 1 + f in [sqrt(1/2), sqrt(2)).
  const bool subnormal = x < 0x1p-126F;
  const auto bits = static_cast<std::int32_t>(bits_of(subnormal ? x * 0x1p24F : x));
  const std::int32_t n = (bits - static_cast<std::int32_t>(bits_of(0.70710678F))) >> 23;
  const float f = float_of(static_cast<std::uint32_t>(bits - n * (1 << 23))) - 1;
  // ln(1 + f) = 2 atanh(s) = f - s (f - tail), which leaves the leading term exact.
  const float s = f / (2 + f);
  const float z = s * s;
  const float tail = z * fmaf(z, fmaf(z, fmaf(z, 2.0F / 9, 2.0F / 7), 2.0F / 5), 2.0F / 3);
  return fmaf(fmaf(-s, f - tail, f), log2e, static_cast<float>(subnormal ? n - 24 : n));
}

__device__ __forceinline__ float tanh(float x) {
  const float magnitude = fabsf(x);
  if (magnitude < 0.75F) {
    // The [5/4] Pade approximant, good to 5e-9 here, written as a correction to x.
    const float z = x * x;
    return fmaf(-x, z * fmaf(z, 14, 315) / fmaf(z, fmaf(z, 15, 420), 945), x);
  }
  const float result = 1 - 2 / (exp(2 * magnitude) + 1);
  return x < 0 ? -result : result;
}

}  // namespace ATTNPARITY_SIMT_TARGET
}  // namespace attnparity::simt
