#include "backends/ptx/instructions/floats.hpp"

#include <cfenv>
#include <cmath>

#include "attnparity/simt.cuh"
#include "backends/ptx/instructions/table.hpp"

namespace attnparity::ptx {
namespace {

using Operands = std::array<Value, 3>;

/// A floating-point instruction, with the modifiers that most of them have.
struct Arithmetic {
  explicit Arithmetic(Form& instruction) : form(instruction), type(form.take_type()), flushes(form.take("ftz")) {
    Form::only_if(type.is_float() && type.kind != Type::Kind::tf32);
  }

  /// Writes step(operands), which sees f64 as it is, and all else as fp32. A pair takes two steps.
  template <class Step>
  void write(std::size_t count, const Step& step) const {
    Builder& builder = form.builder;
    const bool flushes_halves = flushes && type.is_half() && type.kind == Type::Kind::ieee;
    Operands words;
    for (std::size_t i = 0; i < count; ++i) {
      words[i] = form.read(i + 1, type);
      if (flushes_halves) words[i] = flushed_halves(builder, words[i]);
    }
    if (!type.is_half()) return form.write(step(words));
    const auto half = [&](int index) {
      Operands operands;
      for (std::size_t i = 0; i < count; ++i) operands[i] = half_to_float(builder, words[i], type, index);
      return step(operands);
    };
    const Value low = half(0);
    const Value result = floats_to_halves(builder, low, type.is_pair ? half(1) : low, type);
    form.write(flushes_halves ? flushed_halves(builder, result) : result);
  }

  template <int Count, auto Function>
  Value apply(const Operands& x, std::string_view rounding = {}) const {
    const Lanewise operation = of_floats<Count, Function>(type, flushes);
    if constexpr (Count == 1) return compute_rounded(form.builder, rounding, operation, {x[0]});
    if constexpr (Count == 2) return compute_rounded(form.builder, rounding, operation, {x[0], x[1]});
    return compute_rounded(form.builder, rounding, operation, {x[0], x[1], x[2]});
  }

  Form& form;
  Type type;
  bool flushes;
};

Value fused_for_halves(Form& form, const Operands& x) {
  const auto number = [&](float value) { return form.constant(std::bit_cast<u32>(value)); };
  Operands terms = x;
  if (form.name() == "add" || form.name() == "sub") terms = {x[1], number(form.name() == "add" ? 1 : -1), x[0]};
  if (form.name() == "mul") terms[2] = number(-0.0F);
  return form.compute(lanewise<[](float a, float b, float c) { return fma_rounded_to_odd(a, b, c); }>,
                      {terms[0], terms[1], terms[2]});
}

template <int Count, auto Function>
void basic(Form& form) {
  const Arithmetic arithmetic(form);
  const bool is_half = arithmetic.type.is_half();
  const std::string_view rounding = is_half ? form.take_one_of({"rn"}) : take_rounding(form);
  const bool saturates = arithmetic.type != f64 && form.take("sat");
  const bool rectifies = is_half && form.take("relu");
  arithmetic.write(Count, [&](const Operands& x) {
    const Value result = is_half ? fused_for_halves(form, x) : arithmetic.apply<Count, Function>(x, rounding);
    return saturates ? saturated(form.builder, result) : (rectifies ? rectified(form.builder, result) : result);
  });
}

template <int Count, auto Function>
void exact(Form& form) {
  const Arithmetic arithmetic(form);
  arithmetic.write(Count, [&](const Operands& x) { return arithmetic.apply<Count, Function>(x); });
}

/// An approximate form gets the result that is rounded to nearest.
template <int Count, auto Function>
void rounded(Form& form) {
  const Arithmetic arithmetic(form);
  Form::only_if(!arithmetic.type.is_half());
  const std::string_view mode = form.need_one_of({"rn", "rz", "rm", "rp", "approx", "full"});
  const std::string_view rounding = mode.starts_with('r') ? mode : "";
  const auto flush = [&](Value x) {  // Only rcp and rsqrt have .ftz for f64.
    constexpr auto of_double = [](u64 bits) { return bits << 1 >> 53 == 0 ? bits >> 63 << 63 : bits; };
    return x.is_wide() && arithmetic.flushes ? form.compute(lanewise<of_double>, {x}) : x;
  };
  arithmetic.write(Count, [&](const Operands& x) {
    return flush(arithmetic.apply<Count, Function>({flush(x[0]), x[1]}, rounding));
  });
}

void divide(Form& form) {
  if (!form.take("approx")) return rounded<2, [](auto a, auto b) { return a / b; }>(form);
  // A GPU multiplies by the reciprocal, and flushes that. The scale keeps a subnormal's reciprocal finite.
  constexpr auto by_reciprocal = []<class T>(T a, T b) {
    const T scale = std::abs(b) < T{0x1p-126} ? 0x1p24 : 1;
    return a * scale * (std::abs(b) > T{0x1p126} ? std::copysign(T{0}, b) : 1 / (b * scale));
  };
  exact<2, by_reciprocal>(form);
}

template <auto Function>
void approximate(Form& form) {
  form.need("approx");
  const Arithmetic arithmetic(form);
  Form::only_if(arithmetic.type != f64);
  constexpr auto function = [](float x) -> float { return Function(x); };
  const Lanewise operation = arithmetic.flushes ? lanewise<function, Subnormals::flushed> : lanewise<function>;
  arithmetic.write(1, [&](const Operands& x) { return form.compute(operation, {x[0]}); });
}

constexpr auto power_of_two = [](float x) {
  const bool is_subnormal = x < -126;
  return simt::exp2(is_subnormal ? x + 64 : x) * (is_subnormal ? 0x1p-64F : 1);
};

/// -0 is less than +0. One NaN is passed over, unless `KeepsNan`.
template <bool IsMax, bool KeepsNan>
constexpr auto extreme = []<class T>(T a, T b) {
  using Bits = std::conditional_t<sizeof(T) == 8, u64, u32>;
  const auto x = std::bit_cast<Bits>(a);
  const auto y = std::bit_cast<Bits>(b);
  const bool takes_b = (IsMax ? b > a : b < a) | std::isnan(KeepsNan ? b : a);
  return std::bit_cast<T>(a == b ? (IsMax ? x & y : x | y) : (takes_b ? y : x));
};

template <bool IsMax>
void min_or_max(Form& form) {
  (form.take("NaN") ? exact<2, extreme<IsMax, true>> : exact<2, extreme<IsMax, false>>)(form);
}

/// Runs the handler that its constant holds.
template <int Mode>
void with_rounding(const Instruction& instruction, Warp& warp) {
  std::fesetround(Mode);
  std::bit_cast<Handler>(instruction.constant)(instruction, warp);
  std::fesetround(FE_TONEAREST);
}

template <class Half>
constexpr Lanewise widening =
    lanewise<[](u32 word, u32 shift) { return simt::widen(Half{static_cast<std::uint16_t>(word >> (shift & 16))}); }>;

template <class Half>
constexpr Lanewise narrowing = lanewise<[](float low, float high) { return simt::pack<Half>(low, high); }>;

constexpr auto fused = [](auto a, auto b, auto c) { return std::fma(a, b, c); };

}  // namespace

Value half_to_float(Builder& builder, Value word, Type type, int index) {
  return builder.compute(type.kind == Type::Kind::bfloat ? widening<simt::Bf16> : widening<simt::Fp16>,
                         {word, builder.constant(16 * index)});
}

Value floats_to_halves(Builder& builder, Value low, Value high, Type type) {
  return builder.compute(type.kind == Type::Kind::bfloat ? narrowing<simt::Bf16> : narrowing<simt::Fp16>, {low, high});
}

Value flushed_halves(Builder& builder, Value word) {
  constexpr auto flush = [](u32 x) {
    return x & ((x & 0x7C00) == 0 ? 0xFFFF8000 : ~0U) & ((x & 0x7C000000) == 0 ? 0x8000FFFF : ~0U);
  };
  return builder.compute(lanewise<flush>, {word});
}

Value saturated(Builder& builder, Value x) {
  constexpr auto clamp = []<class T>(T y) { return y > 0 ? (y < 1 ? y : T{1}) : T{0}; };
  return builder.compute(of_floats<1, clamp>(x.is_wide() ? f64 : f32, false), {x});
}

Value rectified(Builder& builder, Value x) {
  return builder.compute(lanewise<[](float y) { return y <= 0 ? 0 : y; }>, {x});
}

Value compute_rounded(Builder& builder, std::string_view mode, const Lanewise& operation,
                      std::initializer_list<Value> arguments) {
  if (mode.empty() || mode == "rn") return builder.compute(operation, arguments);
  Lanewise directed = operation;
  directed.run = mode == "rz" ? with_rounding<FE_TOWARDZERO>
                              : (mode == "rm" ? with_rounding<FE_DOWNWARD> : with_rounding<FE_UPWARD>);
  directed.constant = std::bit_cast<std::int64_t>(operation.run);
  return builder.compute(directed, arguments);
}

Family float_instructions() {
  return {{"add", basic<2, [](auto a, auto b) { return a + b; }>},
          {"sub", basic<2, [](auto a, auto b) { return a - b; }>},
          {"mul", basic<2, [](auto a, auto b) { return a * b; }>},
          {"fma", basic<3, fused>},
          {"mad", basic<3, fused>},
          {"div", divide},
          {"rcp", rounded<1, [](auto x) { return 1 / x; }>},
          {"sqrt", rounded<1, [](auto x) { return std::sqrt(x); }>},
          {"rsqrt", rounded<1, []<class T>(T x) { return static_cast<T>(1 / std::sqrt(double{x})); }>},
          {"neg", exact<1, [](auto x) { return -x; }>},
          {"abs", exact<1, [](auto x) { return std::abs(x); }>},
          {"copysign", exact<2, [](auto sign, auto x) { return std::copysign(x, sign); }>},
          {"min", min_or_max<false>},
          {"max", min_or_max<true>},
          {"ex2", approximate<power_of_two>},
          {"lg2", approximate<[](float x) { return simt::log2(x); }>},
          {"tanh", approximate<[](float x) { return std::copysign(simt::tanh(x), x); }>},
          {"sin", approximate<[](float x) { return std::sin(x); }>},
          {"cos", approximate<[](float x) { return std::cos(x); }>}};
}

}  // namespace attnparity::ptx
