#include "reference/gradient_math.hpp"

#include "framework/base/linalg/simd_targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "reference/gradient_math.cpp"
#include <hwy/foreach_target.h>

// After foreach_target.h, once for each target.
#include "framework/base/linalg/doubles-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace attnparity::gradient_math::HWY_NAMESPACE {

using namespace doubles::HWY_NAMESPACE;

/// x, and 0 where p is 0.
HWY_INLINE Vector where_weighted(Vector p, Vector x) { return hn::IfThenZeroElse(hn::Eq(p, hn::Zero(d)), x); }

HWY_INLINE Vector load_or(std::span<const double> x, std::size_t i, double otherwise) {
  return x.empty() ? all(otherwise) : load(x, i);
}

/// Keeps fp32's products normal and finite; it only narrows the budget.
HWY_INLINE void store_variance(Vector x, float* out) {
  store_fp32(hn::IfThenElseZero(hn::Gt(x, all(0x1p-70)), hn::Min(x, all(0x1p40))), out);
}

double delta(const PairRow& pairs) {
  Vector sum = hn::Zero(d);
  for (std::size_t i = 0; i < pairs.p.size(); i += hn::Lanes(d)) {
    sum = hn::MulAdd(load(pairs.p, i), where_weighted(load(pairs.p, i), load(pairs.dp, i)), sum);
  }
  return total(sum);
}

ErrorSums error_sums(const PairRow& pairs, double delta) {
  Vector width = hn::Zero(d);
  Vector residual = hn::Zero(d);
  Vector abs_dp = hn::Zero(d);
  Vector norm = hn::Zero(d);
  for (std::size_t i = 0; i < pairs.p.size(); i += hn::Lanes(d)) {
    const Vector p = load(pairs.p, i);
    const Vector dp = where_weighted(p, load(pairs.dp, i));
    const Vector moved = hn::Mul(p, load(pairs.widths, i));
    width = hn::Add(width, moved);
    residual = hn::MulAdd(moved, hn::Abs(hn::Sub(dp, all(delta))), residual);
    abs_dp = hn::MulAdd(p, hn::Abs(dp), abs_dp);
    norm = hn::MulAdd(p, where_weighted(p, load(pairs.value_norms, i)), norm);
  }
  return {total(width), total(residual), total(abs_dp), total(norm)};
}

void score_gradients(const PairRow& pairs, double delta, double* ds) {
  for (std::size_t i = 0; i < pairs.p.size(); i += hn::Lanes(d)) {
    const Vector p = load(pairs.p, i);
    const Vector residual = hn::Mul(hn::Sub(load(pairs.dp, i), all(delta)), load_or(pairs.slopes, i, 1));
    hn::StoreU(where_weighted(p, hn::Mul(p, residual)), d, ds + i);
  }
}

/// The error of a number that has underflowed, and else 0.
HWY_INLINE Vector underflow(Vector x, double half_step, double roundoff) {
  return hn::IfThenElseZero(hn::Lt(hn::Mul(x, all(roundoff)), all(half_step)), hn::Min(x, all(half_step)));
}

void budget_factors(const PairRow& shared_pairs, const double* ds, const FactorSettings& shared_settings,
                    const Variances& of_ds, const Variances& of_p, float* shifts) {
  const PairRow pairs = shared_pairs;  // Copies that the stores cannot alias.
  const FactorSettings s = shared_settings;
  const auto [ds_rounding, ds_other] = of_ds;
  const auto [p_rounding, p_other] = of_p;
  const Vector per_ds2 = all(1 / (s.ds_unit * s.ds_unit));
  const Vector per_other2 = all(1 / (other_unit * other_unit));
  for (std::size_t i = 0; i < pairs.p.size(); i += hn::Lanes(d)) {
    const Vector p = load(pairs.p, i);
    const Vector x = hn::Abs(hn::LoadU(d, ds + i));
    const Vector dp = where_weighted(p, load(pairs.dp, i));
    const Vector sloped = hn::Mul(p, where_weighted(p, load_or(pairs.slopes, i, 1)));
    const Vector width = hn::Min(load(pairs.widths, i), all(1));
    const Vector relative2 = hn::MulAdd(width, width, all(s.weight_width * s.weight_width));

    const Vector from_dp = hn::Mul(sloped, dp);
    const Vector rounding =
        hn::MulAdd(hn::Mul(x, x), all(s.ds_roundings), hn::Mul(hn::Mul(from_dp, from_dp), all(s.dp_roundings)));
    const Vector cancelled =
        hn::Mul(sloped, hn::MulAdd(where_weighted(p, load(pairs.value_norms, i)), all(s.dp_width), all(s.delta_width)));
    const Vector tilted =
        hn::Mul(hn::Mul(p, hn::Sub(dp, all(s.delta))), where_weighted(p, load_or(pairs.slope_widths, i, 0)));
    const Vector lost = underflow(x, s.ds_half_step, s.p_roundoff);
    Vector other = hn::Mul(hn::Mul(x, x), relative2);
    other = hn::MulAdd(cancelled, cancelled, hn::MulAdd(tilted, tilted, hn::MulAdd(lost, lost, other)));
    store_variance(hn::Mul(rounding, per_ds2), ds_rounding + i);
    store_variance(hn::Mul(hn::Mul(other, per_ds2), per_other2), ds_other + i);
    store_fp32(hn::IfThenElseZero(hn::Gt(hn::Abs(sloped), all(0x1p-40)), hn::Mul(sloped, all(s.shift))), shifts + i);
    if (p_rounding == nullptr) continue;
    const Vector lost_p = underflow(p, s.p_half_step, s.p_roundoff);
    store_variance(hn::Mul(p, p), p_rounding + i);
    store_variance(hn::Mul(hn::MulAdd(hn::Mul(p, p), relative2, hn::Mul(lost_p, lost_p)), per_other2), p_other + i);
  }
}

}  // namespace attnparity::gradient_math::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace attnparity::gradient_math {

HWY_EXPORT(delta);
HWY_EXPORT(error_sums);
HWY_EXPORT(score_gradients);
HWY_EXPORT(budget_factors);

double delta(const PairRow& pairs) { return HWY_DYNAMIC_DISPATCH(delta)(pairs); }

ErrorSums error_sums(const PairRow& pairs, double delta) { return HWY_DYNAMIC_DISPATCH(error_sums)(pairs, delta); }

void score_gradients(const PairRow& pairs, double delta, double* ds) {
  HWY_DYNAMIC_DISPATCH(score_gradients)(pairs, delta, ds);
}

void budget_factors(const PairRow& pairs, const double* ds, const FactorSettings& settings, const Variances& of_ds,
                    const Variances& of_p, float* shifts) {
  HWY_DYNAMIC_DISPATCH(budget_factors)(pairs, ds, settings, of_ds, of_p, shifts);
}

}  // namespace attnparity::gradient_math
#endif
