// Integer instructions against 128-bit arithmetic.

#include <fmt/format.h>

#include <catch2/catch_test_macros.hpp>

#include "tests/backends/ptx/numbers.hpp"

namespace attnparity::testing {
namespace {

__extension__ using Natural = unsigned __int128;

using WholeFunction = std::function<Whole(Whole a, Whole b, Whole c)>;

/// The result, and any third operand, have `result_bits`.
void check_integers(const std::string& opcode, const Integer& type, int count, const WholeFunction& function,
                    int result_bits = 0) {
  const Integer result{type.name, std::max(result_bits, type.bits)};
  const char narrow = width_letter(type.bits);
  const char wide = width_letter(result.bits);
  const Values values = integer_values(type.bits);
  check_form({opcode + std::string(type.name), std::string{wide, narrow, narrow, wide}.substr(0, count + 1)},
             combinations(values, values, count == 3 ? integer_values(result.bits) : Values{0}),
             [&](const Operands& x) {
               return static_cast<Bits>(function(type.value(x.a), type.value(x.b), result.value(x.c)));
             });
}

Natural product(Whole a, Whole b) { return static_cast<Natural>(a) * b; }
Whole magnitude(Whole x) { return x < 0 ? -x : x; }

TEST_CASE("integer arithmetic wraps") {
  for (const Integer& type : integers_from(16)) {
    const int bits = type.bits;
    check_integers("add.", type, 2, [](Whole a, Whole b, Whole) { return a + b; });
    check_integers("sub.", type, 2, [](Whole a, Whole b, Whole) { return a - b; });
    check_integers("min.", type, 2, [](Whole a, Whole b, Whole) { return std::min(a, b); });
    check_integers("max.", type, 2, [](Whole a, Whole b, Whole) { return std::max(a, b); });
    check_integers("mul.lo.", type, 2, [](Whole a, Whole b, Whole) { return product(a, b); });
    check_integers("mul.hi.", type, 2, [&](Whole a, Whole b, Whole) { return product(a, b) >> bits; });
    check_integers("mad.lo.", type, 3, [](Whole a, Whole b, Whole c) { return product(a, b) + c; });
    check_integers("mad.hi.", type, 3, [&](Whole a, Whole b, Whole c) { return (product(a, b) >> bits) + c; });
    check_integers("sad.", type, 3, [](Whole a, Whole b, Whole c) { return magnitude(a - b) + c; });
    if (bits < 64) {
      check_integers("mul.wide.", type, 2, [](Whole a, Whole b, Whole) { return a * b; }, 2 * bits);
      check_integers("mad.wide.", type, 3, [](Whole a, Whole b, Whole c) { return a * b + c; }, 2 * bits);
    }
    if (!type.is_signed()) continue;
    check_integers("neg.", type, 1, [](Whole a, Whole, Whole) { return -a; });
    check_integers("abs.", type, 1, [](Whole a, Whole, Whole) { return magnitude(a); });
  }
  check_integers("add.sat.", s32, 2, [](Whole a, Whole b, Whole) { return s32.saturated(a + b); });
  check_integers("sub.sat.", s32, 2, [](Whole a, Whole b, Whole) { return s32.saturated(a - b); });
}

TEST_CASE("division cuts toward zero, and no divisor harms the host") {
  for (const Integer& type : integers_from(16)) {
    const Cases cases = combinations(integer_values(type.bits), integer_values(type.bits));
    for (const std::string opcode : {"div.", "rem."}) {
      check_form({opcode + std::string(type.name), std::string(3, width_letter(type.bits))}, cases,
                 [&](const Operands& x, Bits given) {
                   const Whole a = type.value(x.a);
                   const Whole b = type.value(x.b);
                   return b == 0 ? given : static_cast<Bits>(opcode == "div." ? a / b : a % b);
                 });
    }
  }
}

TEST_CASE("products of 24 bits, and dot products of bytes") {
  for (const Integer& type : {s32, u32}) {
    const auto of_24 = [&](Whole a, Whole b) {
      const Integer factor{type.name, 24};
      return factor.value(static_cast<Bits>(a)) * factor.value(static_cast<Bits>(b));
    };
    check_integers("mul24.lo.", type, 2, [&](Whole a, Whole b, Whole) { return of_24(a, b); });
    check_integers("mul24.hi.", type, 2, [&](Whole a, Whole b, Whole) { return of_24(a, b) >> 16; });
    check_integers("mad24.lo.", type, 3, [&](Whole a, Whole b, Whole c) { return of_24(a, b) + c; });
    for (const Integer& of_a : {s32, u32}) {
      const auto dot = [&](int count, int first_byte) {
        return [&, count, first_byte](Whole a, Whole b, Whole c) {
          for (int i = 0; i < count; ++i) {
            c += Integer{of_a.name, 32 / count}.value(static_cast<Bits>(a >> i * 32 / count)) *
                 Integer{type.name, 8}.value(static_cast<Bits>(b >> 8 * (first_byte + i)));
          }
          return c;
        };
      };
      check_integers(fmt::format("dp4a.{}.", of_a.name), type, 3, dot(4, 0));
      check_integers(fmt::format("dp2a.lo.{}.", of_a.name), type, 3, dot(2, 0));
      check_integers(fmt::format("dp2a.hi.{}.", of_a.name), type, 3, dot(2, 2));
    }
  }
}

TEST_CASE("carries chain words into wider numbers") {
  for (const Integer& type : integers_from(32)) {
    const int bits = type.bits;
    const Values values = integer_values(bits);
    const Values few{0, 1, low_bits(-1, bits), values.back()};
    const auto check = [&](std::string_view code, const std::function<Natural(const Operands&)>& reference) {
      check_form({fmt::format(fmt::runtime(code), type.name), std::string(5, width_letter(bits))},
                 combinations(values, values, few, few),
                 [&](const Operands& x) { return static_cast<Bits>(reference(x)); });
    };
    const auto joined = [&](Bits high, Bits low) { return Natural{high} << bits | low; };
    const auto sum = [&](const Operands& x) { return joined(x.c, x.a) + joined(x.e, x.b); };
    check("add.cc.{0} a, a, b; addc.{0} d, c, e;", [&](const Operands& x) { return sum(x) >> bits; });
    check("sub.cc.{0} a, a, b; subc.{0} d, c, e;",
          [&](const Operands& x) { return (joined(x.c, x.a) - joined(x.e, x.b)) >> bits; });
    check("add.cc.{0} a, a, b; addc.cc.{0} c, c, e; addc.{0} d, 0, 0;", [&](const Operands& x) {
      return low_bits(static_cast<Bits>(sum(x) >> bits), bits) < x.c + ((Natural{x.a} + x.b) >> bits);
    });
    check("sub.cc.{0} a, a, b; subc.cc.{0} c, c, e; subc.{0} d, 1, 0;",
          [&](const Operands& x) { return joined(x.c, x.a) >= joined(x.e, x.b); });
    check("sub.cc.{0} a, a, b; addc.{0} d, 0, 0;", [](const Operands& x) { return x.a >= x.b; });  // As nvcc uses it.
    const auto fused = [&](const Operands& x) {
      return (product(type.value(x.a), type.value(x.b)) + joined(x.e, x.c)) >> bits;
    };
    check("mad.lo.cc.{0} c, a, b, c; madc.hi.{0} d, a, b, e;", fused);
    check("mad.lo.cc.{0} c, a, b, c; madc.hi.cc.{0} d, a, b, e;", fused);
  }
}

}  // namespace
}  // namespace attnparity::testing
