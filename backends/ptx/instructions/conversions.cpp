#include <algorithm>
#include <cmath>

#include "attnparity/simt.cuh"
#include "backends/ptx/instructions/floats.hpp"
#include "backends/ptx/instructions/table.hpp"

namespace attnparity::ptx {
namespace {

u64 greatest(Type integer) { return UINT64_MAX >> (64 - integer.bits + (integer.is_signed() ? 1 : 0)); }
u64 least(Type integer) { return integer.is_signed() ? ~greatest(integer) : 0; }

Value integer_to_integer(Form& form, Type to, Type from) {
  Value x = read_extended(form, 1, from);
  if (form.take("sat")) {
    if (!x.is_wide()) x = widened(form.builder, x, from.is_signed());
    const u64 most = std::min(greatest(to), greatest(from));
    x = form.compute(from.is_signed()
                         ? lanewise<[](s64 y, s64 low, s64 high) { return std::min(std::max(y, low), high); }>
                         : lanewise<[](u64 y, u64 /*low*/, u64 high) { return std::min(y, high); }>,
                     {x, form.constant(least(to)), form.constant(most)});
  }
  if (to.bits == 64) return x.is_wide() ? x : widened(form.builder, x, from.is_signed());
  return extracted(form.builder, {x.low}, to);
}

template <class To>
Lanewise integer_to(Type from) {
  if (from.bits == 64) {
    return from.is_signed() ? lanewise<[](s64 x) { return static_cast<To>(x); }>
                            : lanewise<[](u64 x) { return static_cast<To>(x); }>;
  }
  return from.is_signed() ? lanewise<[](s32 x) { return static_cast<To>(x); }>
                          : lanewise<[](u32 x) { return static_cast<To>(x); }>;
}

/// The operand as fp32 or f64, exactly.
Value read_float(Form& form, Type from, bool flushes) {
  const Value x = form.read(1, from);
  if (from.is_half()) return half_to_float(form.builder, x, from);
  return flushes && from == f32 ? form.compute(lanewise<[](float y) { return y; }, Subnormals::flushed>, {x}) : x;
}

Value to_double(Form& form, Value x) {
  return x.is_wide() ? x : form.compute(lanewise<[](float y) { return double{y}; }>, {x});
}

Value to_whole_number(Form& form, Value x, std::string_view mode) {
  return compute_rounded(form.builder, mode.substr(0, 2),
                         of_floats<1, [](auto y) { return std::nearbyint(y); }>(x.is_wide() ? f64 : f32, false), {x});
}

Value float_to_integer(Form& form, Type to, Type from) {
  form.take("sat");  // It always does.
  const Value whole =
      to_whole_number(form, read_float(form, from, form.take("ftz")), form.need_one_of({"rni", "rzi", "rmi", "rpi"}));
  constexpr auto clamped = [](double x, s64 low, u64 high, u64 for_nan) {
    if (std::isnan(x)) return for_nan;
    if (x < 0) return static_cast<u64>(x <= static_cast<double>(low) ? low : static_cast<s64>(x));
    return x >= static_cast<double>(high) ? high : static_cast<u64>(x);
  };
  const u64 for_nan = from == f64 || to.bits == 64 ? u64{1} << (to.bits - 1) : 0;
  const Value result = form.compute(lanewise<clamped>, {to_double(form, whole), form.constant(least(to)),
                                                        form.constant(greatest(to)), form.constant(for_nan)});
  return to.bits == 64 ? result : extracted(form.builder, {result.low}, to);
}

/// `x`, as the fp32 value of the 16-bit number that it rounds to toward `direction`: -1, 0 or 1.
template <class Half>
constexpr auto directed = [](float x, s32 direction) {
  const Half nearest = simt::narrow<Half>(x);
  const float magnitude = std::abs(simt::widen(nearest));
  const bool outward = direction != 0 && (direction < 0) == std::signbit(x);
  const int step = outward ? (magnitude < std::abs(x) ? 1 : 0) : (magnitude > std::abs(x) ? -1 : 0);
  return simt::widen(Half{static_cast<std::uint16_t>(nearest.bits + step)});
};

/// The modifiers of a conversion to 16 bits or tf32.
class Narrowing {
 public:
  Narrowing(Form& form, Type to, std::string_view rounding)
      : form_(form),
        to_(to),
        rounding_(rounding),
        rectifies_(form.take("relu")),
        stays_finite_(form.take("satfinite")) {}

  /// An fp32 value whose nearest in the type is the result.
  Value prepare(Value x) const {
    const bool is_bfloat = to_.kind == Type::Kind::bfloat;
    if (x.is_wide()) x = form_.compute(lanewise<[](double y) { return rounded_to_odd(y, 0); }>, {x});
    if (rectifies_) x = rectified(form_.builder, x);
    if (stays_finite_) {
      const float most = to_.kind == Type::Kind::tf32 ? 0x1.FFCp127F : (is_bfloat ? 0x1.FEp127F : 65504.0F);
      constexpr auto within = [](float y, float limit) { return std::abs(y) > limit ? std::copysign(limit, y) : y; };
      x = form_.compute(lanewise<within>, {x, form_.constant(std::bit_cast<u32>(most))});
    }
    if (rounding_.empty() || rounding_ == "rn") return x;
    return form_.compute(is_bfloat ? lanewise<directed<simt::Bf16>> : lanewise<directed<simt::Fp16>>,
                         {x, form_.constant(rounding_ == "rz" ? 0 : (rounding_ == "rm" ? -1 : 1))});
  }

 private:
  Form& form_;
  Type to_;
  std::string_view rounding_;
  bool rectifies_;
  bool stays_finite_;
};

Value to_tf32(Form& form, Type from) {
  Form::only_if(from == f32);
  form.need("rna");
  constexpr auto away = [](u32 x) { return (x & 0x7FFFFFFF) > 0x7F800000 ? 0x7FFFE000 : (x + 0x1000) & ~0x1FFFU; };
  return form.compute(lanewise<away>, {Narrowing(form, {Type::Kind::tf32}, "").prepare(form.read(1, f32))});
}

Value to_float(Form& form, Type to, Type from) {
  Builder& builder = form.builder;
  const std::string_view rounding = take_rounding(form);
  if (to.is_pair) {
    Form::only_if(from == f32);
    const Narrowing narrowing(form, to, rounding);
    return floats_to_halves(builder, narrowing.prepare(form.read(2, f32)), narrowing.prepare(form.read(1, f32)), to);
  }
  const bool flushes = form.take("ftz");
  Value x;
  if (from.is_float()) {
    x = read_float(form, from, flushes);
    const std::string_view whole = to == from ? form.take_one_of({"rni", "rzi", "rmi", "rpi"}) : "";
    if (!whole.empty()) x = to_whole_number(form, x, whole);
  } else {  // On the way to fp16, f64 holds all that does not overflow.
    Form::only_if(to.kind != Type::Kind::bfloat);
    x = compute_rounded(builder, rounding, to == f32 ? integer_to<float>(from) : integer_to<double>(from),
                        {read_extended(form, 1, from)});
  }
  if (form.take("sat")) x = saturated(builder, x);
  if (to == f64) return to_double(form, x);
  if (to.is_half()) {
    x = Narrowing(form, to, rounding).prepare(x);
    return extracted(builder, floats_to_halves(builder, x, x, to), {Type::Kind::untyped, 16});
  }
  if (!x.is_wide()) return x;
  constexpr auto narrow = [](double y) { return static_cast<float>(y); };
  return compute_rounded(builder, rounding, flushes ? lanewise<narrow, Subnormals::flushed> : lanewise<narrow>, {x});
}

/// Two integers, saturated, with the first higher; bytes go below the low half of a third operand.
Value saturated_pair(Form& form, Type to, Type from) {
  form.need("sat");
  Form::only_if(from.is_signed() && from.bits == 32 && !to.is_float() && to.bits <= 16);
  const auto part = [&](std::size_t index) {
    return form.compute(lanewise<[](s32 x, s32 low, s32 high) { return std::min(std::max(x, low), high); }>,
                        {form.read(index, from), form.constant(least(to)), form.constant(greatest(to))});
  };
  if (to.bits == 16) return packed(form.builder, std::array{part(2), part(1)}, 16);
  form.need("b32");
  return packed(form.builder, std::array{part(2), part(1), form.read(3, b32)}, 8);
}

void convert(Form& form) {
  const Type to = form.take_type();
  const Type from = form.take_type();
  if (form.take("pack")) return form.write(saturated_pair(form, to, from));
  Form::only_if(to != pred && from != pred && !from.is_pair && from.kind != Type::Kind::tf32);
  if (to.kind == Type::Kind::tf32) return form.write(to_tf32(form, from));
  if (to.is_float()) return form.write(to_float(form, to, from));
  form.write(from.is_float() ? float_to_integer(form, to, from) : integer_to_integer(form, to, from), to);
}

}  // namespace

Family conversion_instructions() { return {{"cvt", convert}}; }

}  // namespace attnparity::ptx
