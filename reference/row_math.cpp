#include "reference/row_math.hpp"

#include "framework/base/linalg/simd_targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "reference/row_math.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

// After highway.h, once for each target.
#include <hwy/contrib/math/math-inl.h>

#include "framework/base/core/interruption.hpp"
#include "framework/base/linalg/doubles-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace attnparity::row_math::HWY_NAMESPACE {

using namespace doubles::HWY_NAMESPACE;

double largest(In x) {
  Vector top = all(-infinity);
  for (std::size_t i = 0; i < x.size(); i += hn::Lanes(d)) top = hn::Max(top, load(x, i));
  return hn::GetLane(hn::MaxOfLanes(d, top));
}

double largest_weighted(In x, In weights) {
  Vector top = hn::Zero(d);
  for (std::size_t i = 0; i < x.size(); i += hn::Lanes(d)) {
    top = hn::Max(top, hn::IfThenElseZero(hn::Gt(load(weights, i), hn::Zero(d)), load(x, i)));
  }
  return hn::GetLane(hn::MaxOfLanes(d, top));
}

double exponentiate(In scores, double top, Out weights) {
  const Vector lowest = all(-690);  // Below it, weights and their products would be subnormal, and slow.
  Vector sum = hn::Zero(d);
  for (std::size_t i = 0; i < scores.size(); i += hn::Lanes(d)) {
    const Vector x = hn::Sub(load(scores, i), all(top));
    const Vector weight = keep_nan(x, hn::IfThenElseZero(hn::Gt(x, lowest), hn::Exp(d, hn::Max(x, lowest))));
    store(weight, weights, i);
    sum = hn::Add(sum, weight);
  }
  return total(sum);
}

void add_softmax_width(In scores, double lse, double factor, Out width) {
  for (std::size_t i = 0; i < scores.size(); i += hn::Lanes(d)) {
    const Vector s = load(scores, i);
    const Vector magnitude = hn::Add(hn::Add(hn::Abs(s), hn::Abs(hn::Sub(s, all(lse)))), all(2));
    store(hn::IfThenElseZero(hn::Gt(s, all(-infinity)), hn::MulAdd(magnitude, all(factor), load(width, i))), width, i);
  }
}

WeightSums weight_factors(In weights, double normaliser, In scores, In width, In early_tilts, const FloatFormat& input,
                          const WeightFactors& factors) {
  const FloatFormat format = input;
  const auto [p_out, p2_out, tilt_out] = factors;
  Vector p2_sum = hn::Zero(d);
  Vector moved_sum = hn::Zero(d);
  Vector moved2_sum = hn::Zero(d);
  Vector tilt_sum = hn::Zero(d);
  for (std::size_t i = 0; i < weights.size(); i += hn::Lanes(d)) {
    const Vector exact_p = hn::Mul(load(weights, i), all(normaliser));
    const auto kept = hn::Gt(exact_p, all(0x1p-30));  // Keeps fp32's products normal; it only narrows the budget.
    const Vector p = hn::IfThenElseZero(kept, exact_p);
    const Vector s = hn::IfThenElseZero(kept, load(scores, i));
    const Vector moved = hn::Mul(p, hn::Min(load(width, i), all(1)));
    const Vector early = early_tilts.empty() ? hn::Zero(d) : hn::IfThenElseZero(kept, load(early_tilts, i));
    const Vector tilt = hn::Mul(p, hn::Add(hn::Sub(rounded(s, format), s), early));
    store_fp32(p, p_out + i);
    store_fp32(hn::Mul(p, p), p2_out + i);
    store_fp32(tilt, tilt_out + i);
    p2_sum = hn::MulAdd(p, p, p2_sum);
    moved_sum = hn::Add(moved_sum, moved);
    moved2_sum = hn::MulAdd(moved, moved, moved2_sum);
    tilt_sum = hn::Add(tilt_sum, tilt);
  }
  return {total(p2_sum), total(moved_sum), total(moved2_sum), total(tilt_sum)};
}

Moments moments(std::span<const float> w, const float* x) {
  const hn::CappedTag<float, 64> floats;
  auto first = hn::Zero(floats);
  auto second = hn::Zero(floats);
  for (std::size_t i = 0; i < w.size(); i += hn::Lanes(floats)) {
    const auto product = hn::Mul(hn::LoadU(floats, w.data() + i), hn::LoadU(floats, x + i));
    first = hn::Add(first, product);
    second = hn::MulAdd(product, hn::LoadU(floats, x + i), second);
  }
  return {hn::GetLane(hn::SumOfLanes(floats, first)), hn::GetLane(hn::SumOfLanes(floats, second))};
}

double rounding_errors(In p, In weights, double multiplier, const FloatFormat& format, Out errors) {
  const Vector shift = all(format.epsilon * 0x1p52);
  Vector sum = hn::Zero(d);
  for (std::size_t i = 0; i < p.size(); i += hn::Lanes(d)) {
    const Vector mantissa = hn::Or(hn::AndNot(all(infinity), hn::Mul(load(weights, i), all(multiplier))), all(1));
    const Vector error = hn::Mul(hn::Sub(hn::Sub(hn::Add(mantissa, shift), shift), mantissa), load(p, i));
    store(error, errors, i);
    sum = hn::Add(sum, error);
  }
  return total(sum);
}

void widen_range(In x, Out low, Out high) {
  for (std::size_t i = 0; i < x.size(); i += hn::Lanes(d)) {
    store(hn::Min(load(low, i), load(x, i)), low, i);
    store(hn::Max(load(high, i), load(x, i)), high, i);
  }
}

void sum_keys(std::span<const KeyTerm> terms, In centre, const KeySums& sums) {
  for (std::size_t channel = 0; channel < centre.size(); channel += hn::Lanes(d)) {
    throw_if_interrupted();
    Vector squares = hn::Zero(d);
    Vector group_squares = hn::Zero(d);
    Vector magnitudes = hn::Zero(d);
    Vector in_group = hn::Zero(d);
    Vector prefix = hn::Zero(d);
    Vector low = hn::Zero(d);
    Vector high = hn::Zero(d);
    for (std::size_t j = 0; j < terms.size(); ++j) {
      const Vector x =
          hn::Mul(all(terms[j].weight), hn::Sub(hn::LoadU(d, terms[j].value + channel), load(centre, channel)));
      squares = hn::MulAdd(x, x, squares);
      magnitudes = hn::Add(magnitudes, hn::Abs(x));
      prefix = hn::Add(prefix, x);
      low = hn::Min(low, prefix);
      high = hn::Max(high, prefix);
      in_group = hn::Add(in_group, x);
      if (j + 1 == terms.size() || terms[j + 1].group != terms[j].group) {
        group_squares = hn::MulAdd(in_group, in_group, group_squares);
        in_group = hn::Zero(d);
      }
    }
    hn::StoreU(squares, d, sums.squares + channel);
    hn::StoreU(group_squares, d, sums.group_squares + channel);
    hn::StoreU(magnitudes, d, sums.magnitudes + channel);
    hn::StoreU(hn::Sub(high, low), d, sums.reach + channel);
  }
}

void sum_remainders(std::span<const KeyTerm> terms, In units, Out sums) {
  for (std::size_t channel = 0; channel < units.size(); channel += hn::Lanes(d)) {
    Vector sum = hn::Zero(d);
    for (const KeyTerm& term : terms) {
      const Vector x = hn::Mul(hn::Mul(all(term.weight), load(units, channel)), hn::LoadU(d, term.value + channel));
      sum = hn::Add(sum, hn::Sub(x, hn::Round(x)));
    }
    store(sum, sums, channel);
  }
}

}  // namespace attnparity::row_math::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace attnparity::row_math {

HWY_EXPORT(largest);
HWY_EXPORT(largest_weighted);
HWY_EXPORT(exponentiate);
HWY_EXPORT(add_softmax_width);
HWY_EXPORT(weight_factors);
HWY_EXPORT(moments);
HWY_EXPORT(rounding_errors);
HWY_EXPORT(widen_range);
HWY_EXPORT(sum_keys);
HWY_EXPORT(sum_remainders);

double largest(In x) { return HWY_DYNAMIC_DISPATCH(largest)(x); }

double largest_weighted(In x, In weights) { return HWY_DYNAMIC_DISPATCH(largest_weighted)(x, weights); }

double exponentiate(In scores, double top, Out weights) {
  return HWY_DYNAMIC_DISPATCH(exponentiate)(scores, top, weights);
}

void add_softmax_width(In scores, double lse, double factor, Out width) {
  HWY_DYNAMIC_DISPATCH(add_softmax_width)(scores, lse, factor, width);
}

WeightSums weight_factors(In weights, double normaliser, In scores, In width, In early_tilts, const FloatFormat& input,
                          const WeightFactors& factors) {
  return HWY_DYNAMIC_DISPATCH(weight_factors)(weights, normaliser, scores, width, early_tilts, input, factors);
}

Moments moments(std::span<const float> w, const float* x) { return HWY_DYNAMIC_DISPATCH(moments)(w, x); }

double rounding_errors(In p, In weights, double multiplier, const FloatFormat& format, Out errors) {
  throw_if_interrupted();
  return HWY_DYNAMIC_DISPATCH(rounding_errors)(p, weights, multiplier, format, errors);
}

void widen_range(In x, Out low, Out high) { HWY_DYNAMIC_DISPATCH(widen_range)(x, low, high); }

void sum_keys(std::span<const KeyTerm> terms, In centre, const KeySums& sums) {
  HWY_DYNAMIC_DISPATCH(sum_keys)(terms, centre, sums);
}

void sum_remainders(std::span<const KeyTerm> terms, In units, Out sums) {
  throw_if_interrupted();
  HWY_DYNAMIC_DISPATCH(sum_remainders)(terms, units, sums);
}

}  // namespace attnparity::row_math
#endif
