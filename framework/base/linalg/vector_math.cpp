#include "framework/base/linalg/vector_math.hpp"

#include <array>
#include <numbers>
#include <numeric>

#include "framework/base/linalg/simd_targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "framework/base/linalg/vector_math.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

// After highway.h, once for each target.
#include <hwy/contrib/math/math-inl.h>

#include "framework/base/linalg/doubles-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace attnparity::inline base::vector_math::HWY_NAMESPACE {

using namespace doubles::HWY_NAMESPACE;

void scale(In x, double factor, Out out) {
  for (std::size_t i = 0; i < x.size(); i += hn::Lanes(d)) store(hn::Mul(load(x, i), all(factor)), out, i);
}

void add_scaled(In x, double factor, Out out) {
  for (std::size_t i = 0; i < x.size(); i += hn::Lanes(d)) {
    store(hn::MulAdd(load(x, i), all(factor), load(out, i)), out, i);
  }
}

void round_as_stored(Out x, const FloatFormat& format, double nudge) {
  for (std::size_t i = 0; i < x.size(); i += hn::Lanes(d)) {
    const Vector moved = hn::MulAdd(hn::Abs(load(x, i)), all(nudge), load(x, i));
    store(rounded(rounded(moved, fp32_format), format), x, i);
  }
}

double largest(In x) {
  return greatest(x.size(), -infinity, [&](std::size_t i) HWY_ATTR { return load(x, i); });
}

/// exp(x) = 2^n exp(r), with |r| <= ln(2) / 2, where Taylor's series to r^12 is good to 2^-52. The rounding of ln(2)
/// moves r by less than that of x has. Highway's own Exp does more work, as it also serves subnormal results.
double exponentiate(In scores, double top, Out weights) {
  constexpr auto terms = [] {
    std::array<double, 13> inverse_factorials{1};
    double factorial = 1;
    for (std::size_t k = 1; k < inverse_factorials.size(); ++k) inverse_factorials[k] = 1 / (factorial *= k);
    return inverse_factorials;
  }();
  constexpr double shift = 0x1.8p52 + 1023;  // The low bits of its sum with n are those of the exponent of 2^n.
  const hn::RebindToUnsigned<Doubles> bits;
  Vector sum = hn::Zero(d);
  for (std::size_t first = 0; first < scores.size(); first += 16) {
    Vector powers[ways];
    Vector rests[ways];
    Vector series[ways];
#pragma GCC unroll 8
    for (std::size_t k = 0; k < ways; ++k) {
      const Vector x = hn::Sub(load(scores, first + k * hn::Lanes(d)), all(top));
      // Below it, weights and their products would be subnormal, and slow.
      const auto vanishes = hn::Le(x, all(-690));
      const Vector shifted = hn::MulAdd(hn::Min(x, all(709)), all(std::numbers::log2e), all(shift));
      const Vector n = hn::Sub(shifted, all(shift));
      rests[k] = hn::IfThenZeroElse(vanishes, hn::NegMulAdd(n, all(std::numbers::ln2), x));
      powers[k] = hn::IfThenZeroElse(vanishes, hn::BitCast(d, hn::ShiftLeft<52>(hn::BitCast(bits, shifted))));
      series[k] = all(terms.back());
    }
#pragma GCC unroll 12
    for (std::size_t degree = terms.size() - 1; degree > 0; --degree) {
#pragma GCC unroll 8
      for (std::size_t k = 0; k < ways; ++k) series[k] = hn::MulAdd(series[k], rests[k], all(terms[degree - 1]));
    }
#pragma GCC unroll 8
    for (std::size_t k = 0; k < ways; ++k) {
      const Vector weight = hn::Mul(series[k], powers[k]);
      store(weight, weights, first + k * hn::Lanes(d));
      sum = hn::Add(sum, weight);
    }
  }
  return total(sum);
}

void tanh(Out x) {
  for (std::size_t i = 0; i < x.size(); i += hn::Lanes(d)) store(keep_nan(load(x, i), hn::Tanh(d, load(x, i))), x, i);
}

void tanh_with_width(Out x, Out width, double error) {
  tanh(x);
  for (std::size_t i = 0; i < x.size(); i += hn::Lanes(d)) {
    const Vector t = load(x, i);
    store(hn::MulAdd(load(width, i), hn::NegMulAdd(t, t, all(1)), all(error)), width, i);
  }
}

}  // namespace attnparity::inline base::vector_math::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace attnparity::inline base::vector_math {
namespace {

/// Calls loop(from, to) on the whole sixteens, and on the rest, which it pads with -inf.
void in_sixteens(In from, Out to, const auto& loop) {
  const std::size_t whole = from.size() / 16 * 16;
  loop(from.first(whole), to.first(whole));
  if (whole == from.size()) return;
  std::array<double, 16> rest{};
  rest.fill(-infinity);
  std::ranges::copy(from.subspan(whole), rest.begin());
  loop(rest, rest);
  std::copy_n(rest.begin(), from.size() - whole, to.begin() + whole);
}

}  // namespace

HWY_EXPORT(scale);
HWY_EXPORT(add_scaled);
HWY_EXPORT(round_as_stored);
HWY_EXPORT(largest);
HWY_EXPORT(exponentiate);
HWY_EXPORT(tanh);
HWY_EXPORT(tanh_with_width);

void scale(In x, double factor, Out out) { HWY_DYNAMIC_DISPATCH(scale)(x, factor, out); }

void add_scaled(In x, double factor, Out out) { HWY_DYNAMIC_DISPATCH(add_scaled)(x, factor, out); }

void round_as_stored(Out x, const FloatFormat& format, double nudge) {
  HWY_DYNAMIC_DISPATCH(round_as_stored)(x, format, nudge);
}

double largest(In x) {
  const std::size_t whole = x.size() / 16 * 16;
  return std::accumulate(x.begin() + whole, x.end(), HWY_DYNAMIC_DISPATCH(largest)(x.first(whole)),
                         [](double a, double b) { return std::max(a, b); });
}

double exponentiate(In scores, double top, Out weights) {
  double sum = 0;
  in_sixteens(scores, weights, [&](In x, Out y) { sum += HWY_DYNAMIC_DISPATCH(exponentiate)(x, top, y); });
  return sum;
}

void tanh(Out x) {
  in_sixteens(x, x, [](In /*same*/, Out y) { HWY_DYNAMIC_DISPATCH(tanh)(y); });
}

void tanh_with_width(Out x, Out width, double error) { HWY_DYNAMIC_DISPATCH(tanh_with_width)(x, width, error); }

}  // namespace attnparity::inline base::vector_math
#endif
