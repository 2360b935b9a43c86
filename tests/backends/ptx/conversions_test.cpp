// cvt, from every type to every other, against the exact value rounded by the definition.

#include <fmt/format.h>

#include <catch2/catch_test_macros.hpp>
#include <cmath>

#include "tests/backends/ptx/numbers.hpp"

namespace attnparity::testing {
namespace {

/// The edges of `from`, and its values at and next to these.
Cases cases_around(const Float& from, const std::vector<Real>& marks) {
  Values values = from.values(20);
  for (const Real mark : marks) {
    for (const int step : {-1, 0, 1}) values.push_back(low_bits(from.rounded(mark) + step, from.bits()));
  }
  return combinations(values);
}

std::vector<Real> ties_of(const Float& type) {
  std::vector<Real> marks;
  for (const Bits bits : type.values(20)) {
    const Real x = type.value(bits);
    if (std::isfinite(x)) marks.insert(marks.end(), {x, x + std::copysign(type.ulp(x) / 2, x)});
  }
  return marks;
}

std::vector<Real> integer_marks() {
  std::vector<Real> marks;
  for (const int exponent : {0, 1, 2, 7, 8, 15, 16, 23, 31, 32, 52, 63, 64}) {
    for (const Real step : {-1.0, -0.5, 0.0, 0.5}) {
      marks.insert(marks.end(), {std::ldexp(1.0L, exponent) + step, -std::ldexp(1.0L, exponent) + step});
    }
  }
  return marks;
}

Snippet conversion(std::string_view modifiers, std::string_view to, int to_bits, std::string_view from, int from_bits) {
  return {fmt::format("cvt{}.{}.{}", modifiers, to, from), {width_letter(to_bits), width_letter(from_bits)}};
}

/// .ftz is for fp32 alone.
Real source(const Float& type, Bits x, std::string_view modifiers) {
  return type.value(type.bits() == 32 ? type.flushed(x, modifiers) : x);
}

TEST_CASE("integers are extended, cut or saturated, also in wider registers") {
  for (const Integer& to : integers) {
    for (const Integer& from : integers) {
      const Cases cases = combinations(integer_values(64));
      const auto cut = [&](const Operands& x) {
        return static_cast<Bits>(to.value(static_cast<Bits>(from.value(x.a))));
      };
      check_form(conversion("", to.name, to.bits, from.name, from.bits), cases, cut);
      check_form(conversion("", to.name, 64, from.name, 64), cases, cut);
      if (to.least() <= from.least() && to.greatest() >= from.greatest()) continue;
      check_form(conversion(".sat", to.name, to.bits, from.name, from.bits), cases,
                 [&](const Operands& x) { return to.saturated(from.value(x.a)); });
    }
  }
}

TEST_CASE("cvt.pack saturates two integers, and shifts them into a third") {
  const Cases cases = combinations(integer_values(32), integer_values(32), {0x89ABCDEF});
  for (const Integer& to : std::span(integers).first(4)) {
    const bool has_third = to.bits == 8;
    check_form({fmt::format("cvt.pack.sat.{}.s32{}", to.name, has_third ? ".b32" : ""), has_third ? "rrrr" : "rrr"},
               cases, [&](const Operands& x) {
                 const auto part = [&](Bits word) { return low_bits(to.saturated(s32.value(word)), to.bits); };
                 return (x.c << to.bits | part(x.a)) << to.bits | part(x.b);
               });
  }
}

TEST_CASE("integers round to floating-point numbers in each direction") {
  Values values = integer_values(64);
  for (const int digits : {11, 24, 53}) {
    for (const int shift : {0, 3, 64 - digits - 2}) {
      for (const Bits odd : {1, 3}) {
        const Bits tie = ((Bits{1} << digits) + odd) << shift;
        values.insert(values.end(), {tie - 1, tie, tie + 1, -tie, -tie - 1});
      }
    }
  }
  for (const Float& to : {f16, f32, f64}) {
    for (const Integer& from : integers) {
      for (const std::string_view modifiers : {".rn", ".rz", ".rm", ".rp", ".rn.sat"}) {
        const Snippet snippet = conversion(modifiers, to.name, to.bits(), from.name, from.bits);
        check_form(snippet, combinations(values), [&](const Operands& x, Bits given) {
          return result_of(snippet.code, to, static_cast<Real>(from.value(x.a)), given);
        });
      }
    }
  }
}

TEST_CASE("floating-point numbers round to whole ones, and integers saturate") {
  for (const Float& from : {f16, f32, f64}) {
    const Cases cases = cases_around(from, integer_marks());
    for (const std::string_view modifiers : {".rni", ".rzi", ".rmi", ".rpi", ".rzi.sat", ".rmi.ftz", ".rpi.ftz"}) {
      if (has(modifiers, ".ftz") && from.bits() != 32) continue;
      const auto whole = [&](Bits x) { return whole_number(source(from, x, modifiers), rounding_of(modifiers)); };
      const Snippet same = conversion(modifiers, from.name, from.bits(), from.name, from.bits());
      check_form(same, cases,
                 [&](const Operands& x, Bits given) { return result_of(same.code, from, whole(x.a), given); });
      for (const Integer& to : integers) {
        check_form(conversion(modifiers, to.name, to.bits, from.name, from.bits()), cases, [&](const Operands& x) {
          if (!std::isnan(whole(x.a)))
            return to.saturated(static_cast<Whole>(std::clamp(whole(x.a), -0x1p99L, 0x1p99L)));
          return from.bits() == 64 || to.bits == 64 ? static_cast<Bits>(to.value(Bits{1} << (to.bits - 1))) : 0;
        });
      }
    }
  }
}

void check_conversion(std::string_view modifiers, const Float& to, const Float& from) {
  const Snippet snippet = conversion(modifiers, to.name, to.bits(), from.name, from.bits());
  const std::string of_result =
      to.bits() == 32 || !has(modifiers, ".ftz") ? snippet.code : std::string(rounding_of(modifiers));
  check_form(
      snippet, from.bits() == 16 ? combinations(every_half()) : cases_around(from, ties_of(to)),
      [&](const Operands& x, Bits given) { return result_of(of_result, to, source(from, x.a, modifiers), given); });
}

TEST_CASE("floating-point numbers widen exactly, and narrow with one rounding") {
  check_conversion("", f32, bf16);
  for (const char* modifiers : {"", ".sat"}) {
    for (const auto& [to, from] : {std::pair{f32, f16}, {f64, f16}, {f64, f32}, {f64, f64}})
      check_conversion(modifiers, to, from);
  }
  for (const char* modifiers : {".ftz", ".sat", ".ftz.sat"}) check_conversion(modifiers, f32, f32);
  check_conversion(".ftz", f64, f32);
  for (const std::string_view rounding : roundings) {
    for (const std::string& modifiers : {std::string(rounding), fmt::format("{}.sat", rounding)}) {
      for (const auto& [to, from] : {std::pair{f16, f32}, {f16, f64}, {f32, f64}})
        check_conversion(modifiers, to, from);
    }
    check_conversion(fmt::format("{}.ftz", rounding), f32, f64);
    check_conversion(fmt::format("{}.ftz", rounding), f16, f32);
  }
}

TEST_CASE("fp32 narrows to 16 bits, alone or in pairs with the first operand highest") {
  for (const Float& to : {f16, bf16}) {
    for (const char* modifiers : {".rn", ".rz", ".rn.relu", ".rz.relu", ".rn.satfinite", ".rz.relu.satfinite"}) {
      check_conversion(modifiers, to, f32);
      const std::string opcode = fmt::format("cvt{}.{}x2.f32", modifiers, to.name);
      Cases cases = cases_around(f32, ties_of(to));
      for (std::size_t i = 0; i < cases.size(); ++i) cases[i].b = cases[cases.size() - 1 - i].a;
      check_form({opcode, "rrr"}, cases, [&](const Operands& x) {
        return result_of(opcode, to, f32.value(x.a), 0) << 16 | result_of(opcode, to, f32.value(x.b), 0);
      });
    }
  }
}

TEST_CASE("fp32 narrows to tf32 with ties away from zero") {
  for (const char* opcode : {"cvt.rna.tf32.f32", "cvt.rna.satfinite.tf32.f32"}) {
    check_form({opcode, "rr"}, cases_around(f32, ties_of(tf32)),
               [&](const Operands& x) { return result_of(opcode, tf32, f32.value(x.a), 0) << 13; });
  }
}

}  // namespace
}  // namespace attnparity::testing
