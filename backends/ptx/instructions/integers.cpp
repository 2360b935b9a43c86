#include "backends/ptx/instructions/integers.hpp"

#include <algorithm>

#include "backends/ptx/instructions/table.hpp"

namespace attnparity::ptx {
namespace {

__extension__ using u128 = unsigned __int128;
__extension__ using s128 = __int128;

constexpr auto plus = [](auto a, auto b) { return a + b; };
constexpr auto minus = [](auto a, auto b) { return a - b; };
constexpr auto times = [](auto a, auto b) { return a * b; };
constexpr auto is_below = [](auto a, auto b) { return static_cast<u32>(a < b); };

template <class T>
constexpr T negated(T x) {
  return static_cast<T>(-static_cast<std::make_unsigned_t<T>>(x));
}

template <class T>
constexpr auto up_then_down = [](T x, u32 up, u32 down) { return x << (up & 31) >> (down & 31); };

// PTX leaves the results of a division by zero open.
constexpr auto quotient = []<class T>(T a, T b) -> T {
  return b == 0 ? T(-1) : (std::is_signed_v<T> && b == T(-1) ? negated(a) : a / b);
};
constexpr auto modulus = []<class T>(T a, T b) -> T {
  return b == 0 ? T(-1) : (std::is_signed_v<T> && b == T(-1) ? 0 : a % b);
};

Lanewise addition(Type type) {
  constexpr auto with_carry = [](Words a, Words b) {
    const u32 low = a.low + b.low;
    return Words{low, a.high + b.high + (low < a.low ? 1 : 0)};
  };
  return type.bits == 64 ? lanewise<with_carry> : binary_of<plus, u32>;
}

/// a + b or a - b, with the carry in if the opcode ends in c, and out for .cc. After a subtraction the flag is set
/// if there was no borrow. The manual says the opposite, but nvcc's division of 128 bits reads it so, by an addc.
Value add_with_carry(Form& form, Type type, Value a, Value b, bool subtracts) {
  const Lanewise operation = subtracts ? of_width<minus>(type) : addition(type);
  const bool carries_out = form.take("cc");
  const bool carries_in = form.name().ends_with('c');
  Form::only_if(type.bits >= 32 || (!carries_in && !carries_out));
  Value carry = form.constant(0);
  const auto step = [&](Value from, Value by) {
    const Value result = form.compute(operation, {from, by});
    if (carries_out) {
      const Value wrapped = form.compute(of_width<is_below>(type), {subtracts ? from : result, by});
      carry = sum(form.builder, wrapped, carry);
    }
    return result;
  };
  Value result = step(a, b);
  const auto as_meant = [&](Value flag) {
    return subtracts ? form.compute(lanewise<[](u32 x) { return x ^ 1; }>, {flag}) : flag;
  };
  if (carries_in) result = step(result, widened(form.builder, as_meant(form.enclosing.carry), false));
  if (carries_out) form.builder.assign(form.enclosing.carry, as_meant(carry));
  return result;
}

void add_or_subtract(Form& form) {
  const Type type = take_integer_type(form);
  const bool subtracts = form.name().starts_with("sub");
  const Value a = form.read(1, type);
  const Value b = form.read(2, type);
  if (!type.is_signed() || type.bits != 32 || !form.take("sat")) {
    return form.write(add_with_carry(form, type, a, b, subtracts));
  }
  constexpr auto saturated = [](s32 x, s32 y, s32 sign) {
    return static_cast<s32>(std::clamp<s64>(x + s64{y} * sign, INT32_MIN, INT32_MAX));
  };
  form.write(form.compute(lanewise<saturated>, {a, b, form.constant(subtracts ? -1 : 1)}));
}

Value product_of_24_bits(Form& form, Type type) {
  Form::only_if(type.bits == 32);
  type.bits = 24;
  constexpr auto part = [](s32 x, s32 y, u32 shift) { return static_cast<u32>(s64{x} * y >> (shift & 16)); };
  return form.compute(lanewise<part>, {read_extended(form, 1, type), read_extended(form, 2, type),
                                       form.constant(form.need_one_of({"lo", "hi"}) == "hi" ? 16 : 0)});
}

/// Of mul and mad. `type` becomes the product's.
Value product(Form& form, Type& type) {
  if (form.name().ends_with("24")) return product_of_24_bits(form, type);
  const std::string_view part = form.need_one_of({"lo", "hi", "wide"});
  const Type factors = type;
  const Value a = read_extended(form, 1, type);
  const Value b = read_extended(form, 2, type);
  if (part == "lo") return form.compute(of_width<times>(type), {a, b});
  if (part == "wide") type.bits *= 2;
  if (factors.bits == 64) {
    Form::only_if(part == "hi");
    return form.compute(type.is_signed() ? lanewise<[](s64 x, s64 y) { return static_cast<s64>(s128{x} * y >> 64); }>
                                         : lanewise<[](u64 x, u64 y) { return static_cast<u64>(u128{x} * y >> 64); }>,
                        {a, b});
  }
  const Value whole = form.compute(type.is_signed() ? lanewise<[](s32 x, s32 y) { return s64{x} * y; }>
                                                    : lanewise<[](u32 x, u32 y) { return u64{x} * y; }>,
                                   {a, b});
  if (factors.bits == 16) return part == "hi" ? extracted(form.builder, {whole.low}, factors, 1) : Value{whole.low};
  return part == "hi" ? Value{whole.high} : whole;
}

void multiply(Form& form) {
  Type type = take_integer_type(form);
  form.write(product(form, type));
}

void multiply_and_add(Form& form) {
  Type type = take_integer_type(form);
  const Value first = product(form, type);
  form.write(add_with_carry(form, type, first, form.read(3, type), false));
}

template <auto Function>
void binary(Form& form) {
  const Type type = take_integer_type(form);
  form.write(
      form.compute(of_width_and_sign<Function>(type), {read_extended(form, 1, type), read_extended(form, 2, type)}));
}

void negate(Form& form) {
  const Type type = take_integer_type(form);
  form.write(form.compute(of_width<minus>(type), {form.constant(0), form.read(1, type)}));
}

void absolute(Form& form) {
  const Type type = take_integer_type(form);
  form.write(form.compute(type.bits == 64 ? lanewise<[](s64 x) { return x < 0 ? negated(x) : x; }>
                                          : lanewise<[](s32 x) { return x < 0 ? negated(x) : x; }>,
                          {read_extended(form, 1, type)}));
}

void add_distance(Form& form) {
  const Type type = take_integer_type(form);
  constexpr auto distance = []<class T>(T a, T b) {
    return static_cast<std::make_unsigned_t<T>>(std::max(a, b)) - std::min(a, b);
  };
  const Value apart =
      form.compute(of_width_and_sign<distance>(type), {read_extended(form, 1, type), read_extended(form, 2, type)});
  form.write(sum(form.builder, apart, form.read(3, type)));
}

/// dp4a, and dp2a, which multiplies the halves of `a` by two of the bytes of `b`.
template <int Count>
void dot_product_with_bytes(Form& form) {
  Type of_a = form.take_type();
  Type of_b = form.take_type();
  Form::only_if(of_a.bits == 32 && of_b.bits == 32 && !of_a.is_float() && !of_b.is_float());
  of_a.bits = 32 / Count;
  of_b.bits = 8;
  const int first = Count == 2 && form.need_one_of({"lo", "hi"}) == "hi" ? 2 : 0;
  Value total = form.read(3, b32);
  for (int i = 0; i < Count; ++i) {
    total = form.compute(lanewise<[](u32 a, u32 b, u32 c) { return a * b + c; }>,
                         {extracted(form.builder, form.read(1, b32), of_a, i),
                          extracted(form.builder, form.read(2, b32), of_b, first + i), total});
  }
  form.write(total);
}

}  // namespace

Value sum(Builder& builder, Value a, Value b) { return builder.compute(addition(a.is_wide() ? b64 : b32), {a, b}); }

Value opposite(Builder& builder, Value predicate) {
  return builder.compute(lanewise<[](u32 p) { return ~p; }>, {predicate});
}

Value widened(Builder& builder, Value value, bool is_signed) {
  if (is_signed) return builder.compute(lanewise<[](s32 x) { return s64{x}; }>, {value});
  return {value.low, builder.constant(0).low};
}

Value extracted(Builder& builder, Value word, Type type, int index) {
  if (type.bits >= 32) return word;
  return builder.compute(type.is_signed() ? lanewise<up_then_down<s32>> : lanewise<up_then_down<u32>>,
                         {word, builder.constant(32 - (index + 1) * type.bits), builder.constant(32 - type.bits)});
}

Value packed(Builder& builder, std::span<const Value> parts, int bits) {
  constexpr auto stacked = [](u32 low, u32 high, u32 at) {
    return (low & ((1U << (at & 31)) - 1)) | high << (at & 31);
  };
  Value word = parts[0];
  for (std::size_t i = 1; i < parts.size(); ++i) {
    word = builder.compute(lanewise<stacked>, {word, parts[i], builder.constant(i * bits)});
  }
  return word;
}

Type take_integer_type(Form& form) {
  const Type type = form.take_type();
  Form::only_if(!type.is_float() && type != pred && type.bits >= 16);
  return type;
}

Family integer_instructions() {
  return {{"add", add_or_subtract},
          {"addc", add_or_subtract},
          {"sub", add_or_subtract},
          {"subc", add_or_subtract},
          {"mul", multiply},
          {"mul24", multiply},
          {"mad", multiply_and_add},
          {"mad24", multiply_and_add},
          {"madc", multiply_and_add},
          {"div", binary<quotient>},
          {"rem", binary<modulus>},
          {"min", binary<[](auto a, auto b) { return a < b ? a : b; }>},
          {"max", binary<[](auto a, auto b) { return a < b ? b : a; }>},
          {"neg", negate},
          {"abs", absolute},
          {"sad", add_distance},
          {"dp2a", dot_product_with_bytes<2>},
          {"dp4a", dot_product_with_bytes<4>}};
}

}  // namespace attnparity::ptx
