#include "backends/simt/tensor_core.hpp"
#include "framework/base/linalg/simd_targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/simt/tensor_core_simd.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace attnparity::simt::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using Floats = hn::CappedTag<float, mma_rows>;
using Ints = hn::RebindToSigned<Floats>;
using FloatVector = hn::Vec<Floats>;
using IntVector = hn::Vec<Ints>;

// With E in this range the alignment unit is a normal number and no product overflows; one that underflows is less
// than a unit, and counts as 0 either way. Other lanes take the scalar path.
constexpr int ordinary_exponent = 100;
// Exponents that stand for zero, and for infinity and NaN. A sum with the first is below `no_terms`, which no
// nonzero product reaches; a sum with the second is never ordinary, not even with the first.
constexpr int zero_exponent = -500;
constexpr int special_exponent = 1000;
constexpr int no_terms = -300;
// Sixteen products, each below 2^27 units, fit an int32. Past this they leave no room for the accumulator.
constexpr std::int32_t most_units = 15 << 27;

template <int Count>
struct Decoded {
  alignas(64) float value[Count];
  alignas(64) std::int32_t exponent[Count];
};

HWY_INLINE IntVector truncate(FloatVector x) {
#if HWY_MAJOR == 1 && HWY_MINOR < 2
  return hn::ConvertTo(Ints(), x);
#else
  return hn::ConvertInRangeTo(Ints(), x);
#endif
}

HWY_INLINE FloatVector power_of_two(IntVector exponent) {
  return hn::BitCast(Floats(), hn::ShiftLeft<23>(hn::Add(exponent, hn::Set(Ints(), 127))));
}

HWY_INLINE IntVector exponent_of(FloatVector x, int least) {
  const Ints ints;
  const IntVector magnitude = hn::BitCast(ints, hn::Abs(x));
  const IntVector exponent = hn::Max(hn::Sub(hn::ShiftRight<23>(magnitude), hn::Set(ints, 127)), hn::Set(ints, least));
  return hn::IfThenElse(
      hn::Eq(magnitude, hn::Zero(ints)), hn::Set(ints, zero_exponent),
      hn::IfThenElse(hn::Eq(exponent, hn::Set(ints, 128)), hn::Set(ints, special_exponent), exponent));
}

HWY_INLINE FloatVector load_operands(OperandType type, const std::uint16_t* encoded) {
  const Ints ints;
  const auto halves = hn::LoadU(hn::Rebind<std::uint16_t, Ints>(), encoded);
  const IntVector bits = hn::PromoteTo(ints, halves);
  if (type == OperandType::bf16) return hn::BitCast(Floats(), hn::ShiftLeft<16>(bits));
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2 && HWY_MINOR >= 2
  return hn::PromoteTo(Floats(), hn::BitCast(hn::Rebind<hwy::float16_t, Ints>(), halves));
#else  // Without F16C, Highway's own conversion loses infinities and NaN.
  const IntVector magnitude = hn::And(bits, hn::Set(ints, 0x7FFF));
  const IntVector rebias = hn::IfThenElse(hn::Lt(magnitude, hn::Set(ints, 0x7C00)), hn::Set(ints, (127 - 15) << 23),
                                          hn::Set(ints, (255 - 31) << 23));
  const FloatVector subnormal = hn::Mul(hn::ConvertTo(Floats(), magnitude), hn::Set(Floats(), 0x1p-24F));
  const IntVector wide = hn::IfThenElse(hn::Lt(magnitude, hn::Set(ints, 0x400)), hn::BitCast(ints, subnormal),
                                        hn::Add(hn::ShiftLeft<13>(magnitude), rebias));
  return hn::BitCast(Floats(), hn::Or(wide, hn::ShiftLeft<16>(hn::Xor(bits, magnitude))));
#endif
}

HWY_INLINE FloatVector load_operands(OperandType /*tf32*/, const std::uint32_t* encoded) {
  const hn::RebindToUnsigned<Ints> words;
  return hn::BitCast(Floats(), hn::And(hn::LoadU(words, encoded), hn::Set(words, ~0x1FFFU)));
}

template <class Encoded>
void decode(const TensorCoreModel& model, OperandType type, const Encoded* encoded, std::size_t count, float* values,
            std::int32_t* exponents) {
  const int least = model.least_operand_exponent;
  for (std::size_t i = 0; i < count; i += hn::Lanes(Floats())) {
    const FloatVector value = load_operands(type, encoded + i);
    hn::Store(value, Floats(), values + i);
    hn::Store(exponent_of(value, least), Ints(), exponents + i);
  }
}

HWY_INLINE FloatVector round_toward_zero(IntVector units) {
  const FloatVector nearest = hn::ConvertTo(Floats(), units);
  const auto too_large = hn::Gt(hn::Abs(truncate(nearest)), hn::Abs(units));
  return hn::BitCast(Floats(), hn::Add(hn::BitCast(Ints(), nearest), hn::VecFromMask(Ints(), too_large)));
}

/// The fp16 value that is nearest to units * unit.
HWY_NOINLINE FloatVector round_to_fp16(IntVector units, FloatVector unit) {
  const Floats floats;
  const Ints ints;
  // A last bit that is set where any were lost keeps this from being a rounding of its own.
  const FloatVector cut = round_toward_zero(hn::Abs(units));
  const IntVector lost = hn::IfThenZeroElse(hn::Eq(truncate(cut), hn::Abs(units)), hn::Set(ints, 1));
  const FloatVector magnitude = hn::Mul(hn::BitCast(floats, hn::Or(hn::BitCast(ints, cut), lost)), unit);
  // Beside this, fp32's spacing is fp16's.
  const FloatVector shift =
      power_of_two(hn::Add(hn::Max(exponent_of(magnitude, -14), hn::Set(ints, -14)), hn::Set(ints, 13)));
  const FloatVector rounded = hn::Sub(hn::Add(magnitude, shift), shift);
  const FloatVector result = hn::IfThenElse(hn::Gt(rounded, hn::Set(floats, 65504.0F)), hn::Inf(floats), rounded);
  return hn::Add(hn::CopySign(result, hn::BitCast(floats, units)), hn::Zero(floats));  // There is no -0.
}

/// One step for a vector of rows and one column. Product k is a[k * mma_rows + lane] * b[k].
struct Step {
  const float* a;
  const std::int32_t* a_exponent;
  const float* b;
  const std::int32_t* b_exponent;
  float* c;
};

HWY_NOINLINE void step_scalar_lanes(const TensorCoreModel& model, const Step& step, IntVector chosen) {
  alignas(64) std::int32_t is_chosen[mma_rows];
  hn::Store(chosen, Ints(), is_chosen);
  const auto count = static_cast<std::size_t>(model.products_per_step);
  for (std::size_t lane = 0; lane < hn::Lanes(Ints()); ++lane) {
    if (is_chosen[lane] == 0) continue;
    float row[mma_depth];
    for (std::size_t k = 0; k < count; ++k) row[k] = step.a[k * mma_rows + lane];
    step.c[lane] = tensor_core_dot(model, {row, count}, {step.b, count}, step.c[lane]);
  }
}

template <int Products>
HWY_INLINE void step_rows(const TensorCoreModel& model, const Step& step) {
  const Floats floats;
  const Ints ints;
  const FloatVector c = hn::Load(floats, step.c);
  IntVector largest = exponent_of(c, -126);
#pragma GCC unroll 16
  for (int k = 0; k < Products; ++k) {
    largest =
        hn::Max(largest, hn::Add(hn::Load(ints, step.a_exponent + k * mma_rows), hn::Set(ints, step.b_exponent[k])));
  }
  const IntVector ordinary =
      hn::Min(hn::Max(largest, hn::Set(ints, -ordinary_exponent)), hn::Set(ints, ordinary_exponent));
  const IntVector unit_exponent = hn::Sub(ordinary, hn::Set(ints, model.fraction_bits));
  const FloatVector to_units = power_of_two(hn::Neg(unit_exponent));

  IntVector units = hn::Zero(ints);
#pragma GCC unroll 16
  for (int k = 0; k < Products; ++k) {
    const FloatVector product = hn::Mul(hn::Load(floats, step.a + k * mma_rows), hn::Set(floats, step.b[k]));
    units = hn::Add(units, truncate(hn::Mul(product, to_units)));
  }
  const auto extreme = hn::Or(hn::AndNot(hn::Eq(largest, ordinary), hn::Gt(largest, hn::Set(ints, no_terms))),
                              hn::Gt(hn::Abs(units), hn::Set(ints, most_units)));
  units = hn::Add(units, truncate(hn::Mul(c, to_units)));

  const FloatVector unit = power_of_two(unit_exponent);
  const FloatVector sum =
      HWY_UNLIKELY(model.sums_in_fp16) ? round_to_fp16(units, unit) : hn::Mul(round_toward_zero(units), unit);
  hn::Store(hn::IfThenElse(hn::RebindMask(floats, extreme), c, sum), floats, step.c);
  if (HWY_UNLIKELY(!hn::AllFalse(ints, extreme))) step_scalar_lanes(model, step, hn::VecFromMask(ints, extreme));
}

template <int Products, int Depth, class Tile>
void multiply_in_steps(const TensorCoreModel model, OperandType type, Tile& tile) {
  Decoded<sizeof tile.a / sizeof tile.a[0][0]> a;
  Decoded<sizeof tile.b / sizeof tile.b[0][0]> b;
  decode(model, type, tile.a[0], Depth * mma_rows, a.value, a.exponent);
  decode(model, type, tile.b[0], tile.columns * Depth, b.value, b.exponent);
  for (int k = 0; k < Depth; k += Products) {
    for (std::size_t row = 0; row < mma_rows; row += hn::Lanes(Floats())) {
      const std::size_t in_a = k * mma_rows + row;
      for (int column = 0; column < tile.columns; ++column) {
        const int in_b = column * Depth + k;
        step_rows<Products>(
            model, {a.value + in_a, a.exponent + in_a, b.value + in_b, b.exponent + in_b, tile.c[column] + row});
      }
    }
  }
}

template <int Depth, class Tile>
void multiply_in_one_or_two_steps(const TensorCoreModel& model, OperandType type, Tile& tile) {
  if (model.products_per_step == Depth) return multiply_in_steps<Depth, Depth>(model, type, tile);
  multiply_in_steps<Depth / 2, Depth>(model, type, tile);
}

}  // namespace

void multiply_tile(const TensorCoreModel& model, TileProduct& tile) {
  multiply_in_one_or_two_steps<mma_depth>(model, tile.type, tile);
}

void multiply_tf32_tile(const TensorCoreModel& model, Tf32Product& tile) {
  multiply_in_one_or_two_steps<Tf32Product::depth>(model, OperandType::tf32, tile);
}

}  // namespace attnparity::simt::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace attnparity::simt {

HWY_EXPORT(multiply_tile);
HWY_EXPORT(multiply_tf32_tile);

void multiply_accumulate(const TensorCoreModel& model, Tf32Product& tile) {
  HWY_DYNAMIC_DISPATCH(multiply_tf32_tile)(model, tile);
}

void multiply_accumulate(const TensorCoreModel& model, TileProduct& tile) {
  HWY_DYNAMIC_DISPATCH(multiply_tile)(model, tile);
}

}  // namespace attnparity::simt
#endif
