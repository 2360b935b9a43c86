#pragma once

// Steps that many instructions are made of.

#include "backends/ptx/decode/form.hpp"
#include "backends/ptx/instructions/lanewise.hpp"

namespace attnparity::ptx {

/// As wide as `a`.
Value sum(Builder& builder, Value a, Value b);
/// Of a predicate.
Value opposite(Builder& builder, Value predicate);
/// 32 bits to 64.
Value widened(Builder& builder, Value value, bool is_signed);
/// Part `index` of a word that holds values of `type`, extended to 32 bits. A type of 32 bits or more is left alone.
Value extracted(Builder& builder, Value word, Type type, int index = 0);
/// The word that holds these parts of `bits` each, the first lowest.
Value packed(Builder& builder, std::span<const Value> parts, int bits);

/// The next type, which must be an integer's of 16 bits or more.
Type take_integer_type(Form& form);
/// An operand, with the unused bits of its row filled as its type says.
inline Value read_extended(Form& form, std::size_t index, Type type) {
  return extracted(form.builder, form.read(index, type), type);
}

// `Function` is a generic lambda of two arguments. These make it an instruction of the type.

template <auto Function, class T>
inline constexpr Lanewise binary_of = lanewise<[](T a, T b) { return Function(a, b); }>;

template <auto Function>
Lanewise of_width(Type type) {
  return type.bits == 64 ? binary_of<Function, u64> : binary_of<Function, u32>;
}

template <auto Function>
Lanewise of_width_and_sign(Type type) {
  if (!type.is_signed()) return of_width<Function>(type);
  return type.bits == 64 ? binary_of<Function, s64> : binary_of<Function, s32>;
}

}  // namespace attnparity::ptx
