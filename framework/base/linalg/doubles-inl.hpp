// Shorthands for vectorised loops. Highway includes this once for each instruction set.
#if defined(ATTNPARITY_DOUBLES_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef ATTNPARITY_DOUBLES_INL
#undef ATTNPARITY_DOUBLES_INL
#else
#define ATTNPARITY_DOUBLES_INL
#endif

#include <hwy/highway.h>

#include <span>

#include "framework/base/numeric/rounding.hpp"

HWY_BEFORE_NAMESPACE();
namespace attnparity::inline base::doubles::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
using Doubles = hn::CappedTag<double, 16>;
using Vector = hn::Vec<Doubles>;
inline constexpr Doubles d;

HWY_INLINE Vector all(double x) { return hn::Set(d, x); }
HWY_INLINE Vector load(std::span<const double> x, std::size_t i) { return hn::LoadU(d, x.data() + i); }
HWY_INLINE void store(Vector x, std::span<double> out, std::size_t i) { hn::StoreU(x, d, out.data() + i); }
HWY_INLINE double total(Vector x) { return hn::GetLane(hn::SumOfLanes(d, x)); }

HWY_INLINE void store_fp32(Vector x, float* out) {
  const hn::Rebind<float, Doubles> floats;
  hn::StoreU(hn::DemoteTo(floats, x), floats, out);
}

/// A step of a loop takes 16 numbers, in so many vectors that do not wait for each other.
inline constexpr std::size_t ways = 16 / hn::MaxLanes(d);

/// The greatest of value(i), over the vectors of `size` numbers, and of `least`.
HWY_INLINE double greatest(std::size_t size, double least, auto value) {
  Vector tops[ways];
  for (Vector& top : tops) top = all(least);
  for (std::size_t i = 0; i < size; i += 16) {
#pragma GCC unroll 8
    for (std::size_t k = 0; k < ways; ++k) tops[k] = hn::Max(tops[k], value(i + k * hn::Lanes(d)));
  }
#pragma GCC unroll 8
  for (std::size_t k = 1; k < ways; ++k) tops[0] = hn::Max(tops[0], tops[k]);
  return hn::GetLane(hn::MaxOfLanes(d, tops[0]));
}

HWY_INLINE Vector keep_nan(Vector x, Vector result) { return hn::IfThenElse(hn::Eq(x, x), result, x); }

/// As the scalar round_to, without overflow. Beside 1.5 * 2^52 ulps, fp64's spacing is one ulp on either side.
HWY_INLINE Vector rounded(Vector x, const FloatFormat& format) {
  const Vector binade = hn::Min(hn::Max(hn::And(x, all(infinity)), all(format.min_normal)), all(0x1p900));
  const Vector shift = hn::Mul(binade, all(format.epsilon * 0x1.8p52));
  return hn::Sub(hn::Add(x, shift), shift);
}

}  // namespace attnparity::inline base::doubles::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
