#include "framework/base/linalg/vector_math.hpp"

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

void tanh_with_width(Out x, Out width, double error) {
  for (std::size_t i = 0; i < x.size(); i += hn::Lanes(d)) {
    const Vector t = keep_nan(load(x, i), hn::Tanh(d, load(x, i)));
    store(hn::MulAdd(load(width, i), hn::NegMulAdd(t, t, all(1)), all(error)), width, i);
    store(t, x, i);
  }
}

}  // namespace attnparity::inline base::vector_math::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace attnparity::inline base::vector_math {

HWY_EXPORT(scale);
HWY_EXPORT(add_scaled);
HWY_EXPORT(round_as_stored);
HWY_EXPORT(tanh_with_width);

void scale(In x, double factor, Out out) { HWY_DYNAMIC_DISPATCH(scale)(x, factor, out); }

void add_scaled(In x, double factor, Out out) { HWY_DYNAMIC_DISPATCH(add_scaled)(x, factor, out); }

void round_as_stored(Out x, const FloatFormat& format, double nudge) {
  HWY_DYNAMIC_DISPATCH(round_as_stored)(x, format, nudge);
}

void tanh_with_width(Out x, Out width, double error) { HWY_DYNAMIC_DISPATCH(tanh_with_width)(x, width, error); }

}  // namespace attnparity::inline base::vector_math
#endif
