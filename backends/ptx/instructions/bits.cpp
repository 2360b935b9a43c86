#include <algorithm>
#include <bit>

#include "backends/ptx/instructions/integers.hpp"
#include "backends/ptx/instructions/table.hpp"

namespace attnparity::ptx {
namespace {

template <class T>
constexpr u32 width = sizeof(T) * 8;

Type take_word_type(Form& form) {
  const Type type = take_integer_type(form);
  Form::only_if(type.bits >= 32);
  return type;
}

template <auto Function>
void logical(Form& form) {
  const Type type = form.take_type();
  Form::only_if(!type.is_float());
  const Value b = form.name() == "not" ? form.constant(UINT64_MAX) : form.read(2, type);
  constexpr auto of_words = [](Words x, Words y) { return Words{Function(x.low, y.low), Function(x.high, y.high)}; };
  form.write(form.compute(type.bits == 64 ? lanewise<of_words> : binary_of<Function, u32>, {form.read(1, type), b}));
}

constexpr auto exclusive_or = [](auto a, auto b) { return a ^ b; };

void look_up_logic(Form& form) {
  constexpr auto look_up = [](u32 a, u32 b, u32 c, u32 table) {
    u32 result = 0;
#pragma GCC unroll 8
    for (u32 row = 0; row < 8; ++row) {
      result |= ((row & 4) != 0 ? a : ~a) & ((row & 2) != 0 ? b : ~b) & ((row & 1) != 0 ? c : ~c) & -(table >> row & 1);
    }
    return result;
  };
  form.need("b32");
  form.write(
      form.compute(lanewise<look_up>, {form.read(1, b32), form.read(2, b32), form.read(3, b32), form.read(4, b32)}));
}

// A shift by the width or more leaves only zeros, or signs.
template <class T>
constexpr T left(T x, u32 count) {
  return count < width<T> ? x << (count % width<T>) : 0;
}

template <class T>
constexpr T right(T x, u32 count) {
  if constexpr (std::is_signed_v<T>) return x >> std::min(count, width<T> - 1);
  return count < width<T> ? x >> (count % width<T>) : 0;
}

template <class T>
constexpr Lanewise shift_right_of = lanewise<[](T x, u32 count) { return right(x, count); }>;

void shift(Form& form) {
  const Type type = take_integer_type(form);
  const bool is_wide = type.bits == 64;
  Lanewise operation = is_wide ? lanewise<[](u64 x, u32 count) { return left(x, count); }>
                               : lanewise<[](u32 x, u32 count) { return left(x, count); }>;
  if (form.name() == "shr" && type.is_signed()) operation = is_wide ? shift_right_of<s64> : shift_right_of<s32>;
  if (form.name() == "shr" && !type.is_signed()) operation = is_wide ? shift_right_of<u64> : shift_right_of<u32>;
  form.write(form.compute(operation, {read_extended(form, 1, type), form.read(2, b32)}));
}

/// An operand that counts up to 32 bits, under .clamp or .wrap.
Value bit_count(Form& form, std::size_t index, std::string_view mode) {
  return form.compute(
      mode == "clamp" ? lanewise<[](u32 n) { return std::min(n, 32U); }> : lanewise<[](u32 n) { return n & 31; }>,
      {form.read(index, b32)});
}

void funnel_shift(Form& form) {
  form.need("b32");
  const Value count = bit_count(form, 3, form.need_one_of({"clamp", "wrap"}));
  form.write(form.compute(form.need_one_of({"l", "r"}) == "l"
                              ? lanewise<[](u32 low, u32 high, u32 n) { return left(high, n) | right(low, 32 - n); }>
                              : lanewise<[](u32 low, u32 high, u32 n) { return right(low, n) | left(high, 32 - n); }>,
                          {form.read(1, b32), form.read(2, b32), count}));
}

template <class T>
constexpr Lanewise field_of = lanewise<[](T x, u32 position, u32 length) {
  const u32 spare = width<T> - std::min(length & 0xFF, width<T>);
  return spare == width<T> ? 0 : right(left(right(x, position & 0xFF), spare), spare);
}>;

void extract_field(Form& form) {
  const Type type = take_word_type(form);
  const Lanewise of_signed = type.bits == 64 ? field_of<s64> : field_of<s32>;
  const Lanewise of_unsigned = type.bits == 64 ? field_of<u64> : field_of<u32>;
  form.write(form.compute(type.is_signed() ? of_signed : of_unsigned,
                          {form.read(1, type), form.read(2, b32), form.read(3, b32)}));
}

void extend_field(Form& form) {
  const Type type = take_word_type(form);
  Form::only_if(type.bits == 32);
  form.write(
      form.compute(type.is_signed() ? field_of<s32> : field_of<u32>,
                   {form.read(1, type), form.constant(0), bit_count(form, 2, form.need_one_of({"clamp", "wrap"}))}));
}

template <class T>
constexpr Lanewise insertion_of = lanewise<[](T field, T base, u32 position, u32 length) {
  const T mask = left(T(~left(~T{0}, length & 0xFF)), position & 0xFF);
  return (base & ~mask) | (left(field, position & 0xFF) & mask);
}>;

void insert_field(Form& form) {
  const Type type = take_word_type(form);
  form.write(form.compute(type.bits == 64 ? insertion_of<u64> : insertion_of<u32>,
                          {form.read(1, type), form.read(2, type), form.read(3, b32), form.read(4, b32)}));
}

void make_mask(Form& form) {
  form.need("b32");
  const std::string_view mode = form.need_one_of({"clamp", "wrap"});
  form.write(form.compute(insertion_of<u32>, {form.constant(UINT32_MAX), form.constant(0), bit_count(form, 1, mode),
                                              bit_count(form, 2, mode)}));
}

template <auto Function>
void of_one_word(Form& form) {
  const Type type = take_word_type(form);
  form.write(form.compute(
      type.bits == 64 ? lanewise<[](u64 x) { return Function(x); }> : lanewise<[](u32 x) { return Function(x); }>,
      {form.read(1, type)}));
}

constexpr auto reversed = []<class T>(T x) {
  T result = 0;
  for (u32 bit = 0; bit < width<T>; ++bit) result = result << 1 | (x >> bit & 1);
  return result;
};

/// The highest bit that is no sign bit, or the shift that makes it the highest of the type.
void find_bit(Form& form) {
  const Type type = take_word_type(form);
  Value x = form.read(1, type);
  if (!x.is_wide()) x = widened(form.builder, x, type.is_signed());
  if (type.is_signed()) x = form.compute(lanewise<[](s64 y) { return y < 0 ? ~y : y; }>, {x});
  constexpr auto find = [](u64 y, u32 top) {
    const u32 bit = 63 - std::countl_zero(y);
    return y == 0 || top == 0 ? bit : top - bit;
  };
  form.write(form.compute(lanewise<find>, {x, form.constant(form.take("shiftamt") ? type.bits - 1 : 0)}));
}

/// The set bit number `offset`, counted up or down from bit `base`.
void find_set_bit(Form& form) {
  constexpr auto find = [](u32 mask, u32 base, s32 offset) {
    s64 left_to_pass = std::abs(s64{offset}) - 1;
    for (u32 at = base; at < 32; at += offset > 0 ? 1 : -1) {
      if ((mask >> at & 1) != 0 && left_to_pass-- <= 0) return at;
      if (offset == 0) break;
    }
    return UINT32_MAX;
  };
  form.need("b32");
  form.write(form.compute(lanewise<find>, {form.read(1, b32), form.read(2, b32), form.read(3, b32)}));
}

void permute_bytes(Form& form) {
  constexpr auto permute = [](u32 a, u32 b, u32 selectors) {
    u32 result = 0;
#pragma GCC unroll 4
    for (u32 i = 0; i < 4; ++i) {
      const u32 selector = selectors >> 4 * i;
      const u32 byte = ((selector & 4) != 0 ? b : a) >> (selector & 3) * 8 & 0xFF;
      result |= ((selector & 8) != 0 ? -(byte >> 7) & 0xFF : byte) << 8 * i;
    }
    return result;
  };
  form.need("b32");
  form.write(form.compute(lanewise<permute>, {form.read(1, b32), form.read(2, b32), form.read(3, b32)}));
}

}  // namespace

Family bit_instructions() {
  return {{"and", logical<[](auto a, auto b) { return a & b; }>},
          {"or", logical<[](auto a, auto b) { return a | b; }>},
          {"xor", logical<exclusive_or>},
          {"not", logical<exclusive_or>},
          {"lop3", look_up_logic},
          {"shl", shift},
          {"shr", shift},
          {"shf", funnel_shift},
          {"bfe", extract_field},
          {"szext", extend_field},
          {"bfi", insert_field},
          {"bmsk", make_mask},
          {"popc", of_one_word<[](auto x) { return std::popcount(x); }>},
          {"clz", of_one_word<[](auto x) { return std::countl_zero(x); }>},
          {"brev", of_one_word<reversed>},
          {"bfind", find_bit},
          {"fns", find_set_bit},
          {"prmt", permute_bytes}};
}

}  // namespace attnparity::ptx
