#pragma once

// Steps that floating-point instructions share. fp16 and bf16 are computed in fp32, which holds them exactly.

#include <string_view>

#include "backends/ptx/instructions/integers.hpp"

namespace attnparity::ptx {

/// The low half of a word, or the high one, as fp32.
Value half_to_float(Builder& builder, Value word, Type type, int index = 0);
/// To nearest, into the low and the high half of a word.
Value floats_to_halves(Builder& builder, Value low, Value high, Type type);
/// For .ftz on fp16: of both halves.
Value flushed_halves(Builder& builder, Value word);

/// Into [0, 1], for .sat; NaN gives 0.
Value saturated(Builder& builder, Value x);
/// For .relu; NaN stays.
Value rectified(Builder& builder, Value x);

inline std::string_view take_rounding(Form& form) { return form.take_one_of({"rn", "rz", "rm", "rp"}); }
/// `mode` is rn, rz, rm or rp, or empty for rn.
Value compute_rounded(Builder& builder, std::string_view mode, const Lanewise& operation,
                      std::initializer_list<Value> arguments);

/// `Function` is a generic lambda of `Count` arguments. This makes it an instruction of f64, or else of fp32.
template <int Count, auto Function>
Lanewise of_floats(Type type, bool flushes) {
  constexpr auto of = []<class T>(T /*type*/) {
    if constexpr (Count == 1) {
      return [](T a) { return Function(a); };
    } else if constexpr (Count == 2) {
      return [](T a, T b) { return Function(a, b); };
    } else {
      return [](T a, T b, T c) { return Function(a, b, c); };
    }
  };
  if (type == f64) return lanewise<of(0.0)>;
  return flushes ? lanewise<of(0.0F), Subnormals::flushed> : lanewise<of(0.0F)>;
}

/// `sum + error` in fp32, rounded to the odd neighbour. Rounding that to 16 bits is as good as rounding the exact
/// value.
inline float rounded_to_odd(double sum, double error) {
  const auto nearest = static_cast<float>(sum);
  const double rest = (sum - nearest) + error;
  const auto bits = std::bit_cast<u32>(nearest);
  const bool is_inexact = rest < 0 || rest > 0;
  const bool is_too_large = is_inexact && (rest < 0) != (bits >> 31 != 0);
  return std::bit_cast<float>((bits - (is_too_large ? 1 : 0)) | (is_inexact ? 1 : 0));
}

/// a * b + c for values of fp16 or bf16, in that way.
inline float fma_rounded_to_odd(float a, float b, float c) {
  const double product = double{a} * b;
  const double sum = product + c;
  const double part = sum - product;
  return rounded_to_odd(sum, (product - (sum - part)) + (c - part));
}

}  // namespace attnparity::ptx
