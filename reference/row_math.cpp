#include "reference/row_math.hpp"

#include <array>

#include "framework/base/core/interruption.hpp"
#include "framework/base/linalg/simd_targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "reference/row_math.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

// After highway.h, once for each target.
#include "framework/base/linalg/doubles-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace attnparity::row_math::HWY_NAMESPACE {

using namespace doubles::HWY_NAMESPACE;

double peak(In x) {
  return greatest(x.size(), 0, [&](std::size_t i) HWY_ATTR {
    return hn::IfThenElse(hn::Eq(load(x, i), load(x, i)), hn::Abs(load(x, i)), all(infinity));
  });
}

void add_signs(In x, Out sums) {
  for (std::size_t i = 0; i < x.size(); i += hn::Lanes(d)) {
    const Vector sign = hn::IfThenZeroElse(hn::Eq(load(x, i), hn::Zero(d)), hn::CopySignToAbs(all(1), load(x, i)));
    store(hn::Add(load(sums, i), sign), sums, i);
  }
}

void to_fp32(In x, double factor, float* out) {
  for (std::size_t i = 0; i < x.size(); i += hn::Lanes(d))
    store_fp32(hn::Clamp(hn::Mul(load(x, i), all(factor)), all(-0x1p40), all(0x1p40)), out + i);
}

double norm(In x) {
  Vector sum = hn::Zero(d);
  for (std::size_t i = 0; i < x.size(); i += hn::Lanes(d)) sum = hn::MulAdd(load(x, i), load(x, i), sum);
  return std::sqrt(total(sum));
}

void column_norms(MatrixView<const double> matrix, double* norms) {
  for (Index first = 0; first < matrix.cols; first += 16) {
    Vector sums[ways];
    for (Vector& sum : sums) sum = hn::Zero(d);
    for (Index i = 0; i < matrix.rows; ++i) {
#pragma GCC unroll 8
      for (std::size_t k = 0; k < ways; ++k) {
        const Vector x = hn::LoadU(d, matrix.row(i) + first + k * hn::Lanes(d));
        sums[k] = hn::MulAdd(x, x, sums[k]);
      }
    }
#pragma GCC unroll 8
    for (std::size_t k = 0; k < ways; ++k) hn::StoreU(hn::Sqrt(sums[k]), d, norms + first + k * hn::Lanes(d));
  }
}

HWY_INLINE Vector if_weighted(Vector x, Vector weight) { return hn::IfThenElseZero(hn::Gt(weight, hn::Zero(d)), x); }

double largest_weighted(In x, In weights) {
  return greatest(x.size(), 0, [&](std::size_t i) HWY_ATTR { return if_weighted(load(x, i), load(weights, i)); });
}

void hide(std::uint64_t visible, Out scores) {
  const hn::RebindToUnsigned<Doubles> bits;
  auto own_bits = hn::Shl(hn::Set(bits, 1), hn::Iota(bits, 0));
  for (std::size_t i = 0; i < scores.size(); i += hn::Lanes(d), own_bits = hn::ShiftLeftSame(own_bits, hn::Lanes(d))) {
    const auto sees = hn::RebindMask(d, hn::TestBit(hn::Set(bits, visible), own_bits));
    store(hn::IfThenElse(sees, load(scores, i), all(-infinity)), scores, i);
  }
}

HWY_INLINE Vector with_softmax_width(Vector width, Vector s, double lse) {
  const Vector magnitude = hn::Add(hn::Add(hn::Abs(s), hn::Abs(hn::Sub(s, all(lse)))), all(2));
  return hn::MulAdd(magnitude, all(softmax_width), width);
}

void add_softmax_width(In scores, double lse, Out width) {
  for (std::size_t i = 0; i < scores.size(); i += hn::Lanes(d)) {
    const Vector s = load(scores, i);
    store(hn::IfThenElseZero(hn::Gt(s, all(-infinity)), with_softmax_width(load(width, i), s, lse)), width, i);
  }
}

WeightSums weight_factors(const WeighedKeys& keys, float* p_out) {
  const auto [weights, scores, widths, value_peaks, normaliser, lse] = keys;
  Vector p2_sum = hn::Zero(d);
  Vector moved_sum = hn::Zero(d);
  Vector moved2_sum = hn::Zero(d);
  Vector top = hn::Zero(d);
  for (std::size_t i = 0; i < weights.size(); i += hn::Lanes(d)) {
    const Vector exact_p = hn::Mul(load(weights, i), all(normaliser));
    const auto kept = hn::Gt(exact_p, all(0x1p-30));  // Keeps fp32's products normal; it only narrows the budget.
    const Vector p = hn::IfThenElseZero(kept, exact_p);
    const Vector width = hn::Min(with_softmax_width(load(widths, i), load(scores, i), lse), all(1));
    const Vector moved = hn::IfThenElseZero(kept, hn::Mul(exact_p, width));
    store_fp32(p, p_out + i);
    p2_sum = hn::MulAdd(p, p, p2_sum);
    moved_sum = hn::Add(moved_sum, moved);
    moved2_sum = hn::MulAdd(moved, moved, moved2_sum);
    top = hn::Max(top, if_weighted(load(value_peaks, i), load(weights, i)));
  }
  return {total(p2_sum), total(moved_sum), total(moved2_sum), hn::GetLane(hn::MaxOfLanes(d, top))};
}

double tilt_factors(const float* p_in, In scores, In early_tilts, const FloatFormat& input, float* tilts) {
  const FloatFormat format = input;
  Vector sum = hn::Zero(d);
  for (std::size_t i = 0; i < scores.size(); i += hn::Lanes(d)) {
    const Vector p = hn::PromoteTo(d, hn::LoadU(hn::Rebind<float, Doubles>(), p_in + i));
    const Vector s = load(scores, i);
    const Vector moved =
        hn::Add(hn::Sub(rounded(s, format), s), early_tilts.empty() ? hn::Zero(d) : load(early_tilts, i));
    const Vector tilt = hn::IfThenElseZero(hn::Gt(p, hn::Zero(d)), hn::Mul(p, moved));
    store_fp32(tilt, tilts + i);
    sum = hn::Add(sum, tilt);
  }
  return total(sum);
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

void add_and_round(In part, double factor, const FloatFormat& format, Out sums, double weight, Out errors) {
  const FloatFormat own_format = format;
  for (std::size_t i = 0; i < part.size(); i += hn::Lanes(d)) {
    const Vector sum = hn::MulAdd(load(part, i), all(factor), load(sums, i));
    const Vector stored = rounded(rounded(sum, fp32_format), own_format);
    store(stored, sums, i);
    store(hn::MulAdd(hn::Sub(stored, sum), all(weight), load(errors, i)), errors, i);
  }
}

void widen_range(In x, Out low, Out high) {
  for (std::size_t i = 0; i < x.size(); i += hn::Lanes(d)) {
    store(hn::Min(load(low, i), load(x, i)), low, i);
    store(hn::Max(load(high, i), load(x, i)), high, i);
  }
}

void sum_keys(std::span<const KeyTerm> terms, In centre, const KeySums& sums) {
  constexpr std::size_t block = 32;  // Of keys, whose values stay in the cache from channel to channel.
  enum Sum { squares, group_squares, magnitudes, in_group, prefix, low, high, count };
  std::vector<double> state(count * centre.size());
  for (std::size_t first = 0; first < terms.size(); first += block) {
    throw_if_interrupted();
    for (std::size_t channel = 0; channel < centre.size(); channel += hn::Lanes(d)) {
      Vector own[count];
#pragma GCC unroll 7
      for (std::size_t k = 0; k < count; ++k) own[k] = load(state, k * centre.size() + channel);
      for (std::size_t j = first; j < std::min(first + block, terms.size()); ++j) {
        const Vector x =
            hn::Mul(all(terms[j].weight), hn::Sub(hn::LoadU(d, terms[j].value + channel), load(centre, channel)));
        own[squares] = hn::MulAdd(x, x, own[squares]);
        own[magnitudes] = hn::Add(own[magnitudes], hn::Abs(x));
        own[prefix] = hn::Add(own[prefix], x);
        own[low] = hn::Min(own[low], own[prefix]);
        own[high] = hn::Max(own[high], own[prefix]);
        own[in_group] = hn::Add(own[in_group], x);
        if (j + 1 == terms.size() || terms[j + 1].group != terms[j].group) {
          own[group_squares] = hn::MulAdd(own[in_group], own[in_group], own[group_squares]);
          own[in_group] = hn::Zero(d);
        }
      }
#pragma GCC unroll 7
      for (std::size_t k = 0; k < count; ++k) store(own[k], state, k * centre.size() + channel);
    }
  }
  const auto of = [&](Sum sum) { return &state[sum * centre.size()]; };
  std::copy_n(of(squares), centre.size(), sums.squares);
  std::copy_n(of(group_squares), centre.size(), sums.group_squares);
  std::copy_n(of(magnitudes), centre.size(), sums.magnitudes);
  std::transform(of(high), of(high) + centre.size(), of(low), sums.reach, std::minus{});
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

HWY_EXPORT(peak);
HWY_EXPORT(add_signs);
HWY_EXPORT(to_fp32);
HWY_EXPORT(norm);
HWY_EXPORT(column_norms);
HWY_EXPORT(largest_weighted);
HWY_EXPORT(hide);
HWY_EXPORT(add_softmax_width);
HWY_EXPORT(weight_factors);
HWY_EXPORT(tilt_factors);
HWY_EXPORT(moments);
HWY_EXPORT(rounding_errors);
HWY_EXPORT(add_and_round);
HWY_EXPORT(widen_range);
HWY_EXPORT(sum_keys);
HWY_EXPORT(sum_remainders);

double peak(In x) { return HWY_DYNAMIC_DISPATCH(peak)(x); }

void add_signs(In x, Out sums) { HWY_DYNAMIC_DISPATCH(add_signs)(x, sums); }

void to_fp32(In x, double factor, float* out) { HWY_DYNAMIC_DISPATCH(to_fp32)(x, factor, out); }

double norm(In x) { return HWY_DYNAMIC_DISPATCH(norm)(x); }

void column_norms(MatrixView<const double> matrix, double* norms) { HWY_DYNAMIC_DISPATCH(column_norms)(matrix, norms); }

double largest_weighted(In x, In weights) { return HWY_DYNAMIC_DISPATCH(largest_weighted)(x, weights); }

void hide(std::uint64_t visible, Out scores) { HWY_DYNAMIC_DISPATCH(hide)(visible, scores); }

void add_softmax_width(In scores, double lse, Out width) {
  HWY_DYNAMIC_DISPATCH(add_softmax_width)(scores, lse, width);
}

WeightSums weight_factors(const WeighedKeys& keys, float* p) { return HWY_DYNAMIC_DISPATCH(weight_factors)(keys, p); }

double tilt_factors(const float* p, In scores, In early_tilts, const FloatFormat& input, float* tilts) {
  return HWY_DYNAMIC_DISPATCH(tilt_factors)(p, scores, early_tilts, input, tilts);
}

Moments moments(std::span<const float> w, const float* x) { return HWY_DYNAMIC_DISPATCH(moments)(w, x); }

double rounding_errors(In p, In weights, double multiplier, const FloatFormat& format, Out errors) {
  throw_if_interrupted();
  return HWY_DYNAMIC_DISPATCH(rounding_errors)(p, weights, multiplier, format, errors);
}

void add_and_round(In part, double factor, const FloatFormat& format, Out sums, double weight, Out errors) {
  HWY_DYNAMIC_DISPATCH(add_and_round)(part, factor, format, sums, weight, errors);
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
