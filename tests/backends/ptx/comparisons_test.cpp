#include <fmt/format.h>

#include <catch2/catch_test_macros.hpp>
#include <cmath>

#include "tests/backends/ptx/numbers.hpp"

namespace attnparity::testing {
namespace {

/// A test, and the outcomes for which it holds: '?' is unordered.
using Test = std::pair<std::string_view, std::string_view>;

const std::vector<Test> of_integers{{"eq", "="}, {"ne", "<>"}, {"lt", "<"}, {"le", "<="}, {"gt", ">"}, {"ge", ">="}};
const std::vector<Test> of_unsigned{{"lo", "<"}, {"ls", "<="}, {"hi", ">"}, {"hs", ">="}};
const std::vector<Test> of_floats{{"equ", "=?"}, {"neu", "<>?"}, {"ltu", "<?"},  {"leu", "<=?"},
                                  {"gtu", ">?"}, {"geu", ">=?"}, {"num", "<=>"}, {"nan", "?"}};

std::vector<Test> with_basic(std::vector<Test> tests) {
  tests.insert(tests.end(), of_integers.begin(), of_integers.end());
  return tests;
}

bool holds(const Test& test, Real a, Real b) {
  return has(test.second, a < b ? "<" : (a > b ? ">" : (a == b ? "=" : "?")));
}

TEST_CASE("integers compare by their type's sign") {
  for (const Integer& type : integers_from(16)) {
    const std::string operands(2, width_letter(type.bits));
    const Cases cases = combinations(integer_values(type.bits), integer_values(type.bits));
    for (const Test& test : type.is_signed() ? of_integers : with_basic(of_unsigned)) {
      const auto mask = [&](const Operands& x) -> Bits {
        return holds(test, static_cast<Real>(type.value(x.a)), static_cast<Real>(type.value(x.b))) ? -1 : 0;
      };
      check_form({fmt::format("setp.{}.{}", test.first, type.name), 'p' + operands}, cases, mask);
      check_form({fmt::format("set.{}.s32.{}", test.first, type.name), 'r' + operands}, cases, mask);
    }
    check_form({fmt::format("setp.ne.b{}", type.bits), 'p' + operands}, cases,
               [](const Operands& x) { return x.a != x.b; });
  }
}

TEST_CASE("floating-point numbers compare as ordered or unordered") {
  for (const auto& [type, flush] : {std::pair{f16, ""}, {f16, ".ftz"}, {f32, ""}, {f32, ".ftz"}, {f64, ""}}) {
    const std::string operands(2, width_letter(type.bits()));
    const Cases cases = combinations(type.values(0), type.values(0));
    for (const Test& test : with_basic(of_floats)) {
      const auto is_true = [&](Bits a, Bits b) {
        return holds(test, type.value(type.flushed(a, flush)), type.value(type.flushed(b, flush)));
      };
      const auto check = [&](std::string_view code, const std::string& widths, Bits truth, Bits swapped_truth = 0) {
        check_form({fmt::format(fmt::runtime(code), fmt::format("{}{}", test.first, flush), type.name), widths}, cases,
                   [&](const Operands& x) {
                     return (is_true(x.a, x.b) ? truth : 0) | (is_true(x.b, x.a) ? swapped_truth : 0);
                   });
      };
      check("setp.{}.{}", 'p' + operands, 1);
      check("set.{}.u32.{}", 'r' + operands, 0xFFFFFFFF);
      if (type.bits() != 16) {
        check("set.{}.f32.{}", 'r' + operands, f32.rounded(1));
        continue;
      }
      const std::string pairs = "mov.b32 r0, {{a, b}}; mov.b32 r1, {{b, a}};";
      check("set.{}.f16.{}", "hhh", f16.rounded(1));
      check(pairs + "set.{}.f16x2.{}x2 d, r0, r1;", "rhh", f16.rounded(1), f16.rounded(1) << 16);
      check(pairs + "set.{}.u32.{}x2 d, r0, r1;", "rhh", 0xFFFF, 0xFFFF0000);
      check(pairs + "setp.{}.{}x2 p|q, r0, r1; selp.b32 r0, 1, 0, p; selp.b32 r1, 2, 0, q; or.b32 d, r0, r1;", "rhh", 1,
            2);
    }
  }
}

TEST_CASE("a comparison and its opposite join a third predicate, which may be a destination") {
  const Cases cases = combinations({1, 2}, {1, 2}, {0, 1});
  for (const std::string_view logic : {"and", "or", "xor"}) {
    const auto joined = [&](bool p, bool q) -> Bits {
      return logic == "and" ? p && q : (logic == "or" ? p || q : p != q);
    };
    check_form({fmt::format("setp.lt.{}.s32", logic), "prrp"}, cases,
               [&](const Operands& x) { return joined(x.a < x.b, x.c != 0); });
    check_form({fmt::format("set.lt.{}.u32.s32 d, a, b, !c;", logic), "rrrp"}, cases,
               [&](const Operands& x) { return -joined(x.a < x.b, x.c == 0); });
    for (const char* targets : {"c|q, a, b, c; mov.pred p, c", "p|c, a, b, c; mov.pred q, c"}) {
      check_form(
          {fmt::format("setp.lt.{}.s32 {}; selp.b32 a, 1, 0, p; selp.b32 b, 2, 0, q; or.b32 d, a, b;", logic, targets),
           "rrrp"},
          cases, [&](const Operands& x) { return joined(x.a < x.b, x.c != 0) + 2 * joined(x.a >= x.b, x.c != 0); });
    }
  }
}

TEST_CASE("selections copy every bit") {
  for (const Float& type : {f16, f32, f64}) {
    const std::string name = type.bits() == 16 ? "b16" : std::string(type.name);
    const std::string widths(3, width_letter(type.bits()));
    check_form({"selp." + name, widths + 'p'}, combinations(type.values(0), type.values(0), {0, 1}),
               [](const Operands& x) { return x.c != 0 ? x.a : x.b; });
    const Cases cases = combinations({type.rounded(-1)}, {type.rounded(INFINITY) + 1}, f32.values(0));
    check_form({"slct." + name + ".s32", widths + 'r'}, cases,
               [](const Operands& x) { return s32.value(x.c) >= 0 ? x.a : x.b; });
    for (const std::string& start : {"slct." + name, "slct.ftz." + name}) {
      check_form({start + ".f32", widths + 'r'}, cases,
                 [&](const Operands& x) { return f32.value(f32.flushed(x.c, start)) >= 0 ? x.a : x.b; });
    }
  }
}

TEST_CASE("testp tells the classes apart, and counts zeros as normal") {
  for (const Float& type : {f32, f64}) {
    const auto check = [&](std::string_view test, const std::function<bool(Real)>& reference) {
      check_form({fmt::format("testp.{}.{}", test, type.name), {'p', width_letter(type.bits())}},
                 combinations(type.values(2)), [&](const Operands& x) { return reference(type.value(x.a)); });
    };
    const auto is_subnormal = [&](Real x) { return x != 0 && std::abs(x) < std::ldexp(1.0L, type.least_exponent()); };
    check("finite", [](Real x) { return std::isfinite(x); });
    check("infinite", [](Real x) { return std::isinf(x); });
    check("number", [](Real x) { return !std::isnan(x); });
    check("notanumber", [](Real x) { return std::isnan(x); });
    check("normal", [&](Real x) { return std::isfinite(x) && !is_subnormal(x); });
    check("subnormal", is_subnormal);
  }
}

}  // namespace
}  // namespace attnparity::testing
