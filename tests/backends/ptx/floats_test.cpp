// Floating-point arithmetic and comparisons, against exact results that are rounded by the definition.

#include <fmt/format.h>

#include <catch2/catch_test_macros.hpp>
#include <cmath>
#include <map>

#include "tests/backends/ptx/numbers.hpp"

namespace attnparity::testing {
namespace {

using RealFunction = Real (*)(Real a, Real b, Real c);

struct Operation {
  int operands;
  RealFunction exact;
};

/// Of two zeros, the negative one is less.
bool is_less(Real a, Real b) { return a < b || (a == b && std::signbit(a)); }
Real least(Real a, Real b, Real /*c*/) { return std::isnan(b) || is_less(a, b) ? a : b; }

const std::map<std::string, Operation> operations{
    {"add", {2, [](Real a, Real b, Real) { return a + b; }}},
    {"sub", {2, [](Real a, Real b, Real) { return a - b; }}},
    {"mul", {2, [](Real a, Real b, Real) { return a * b; }}},
    {"div", {2, [](Real a, Real b, Real) { return a / b; }}},
    {"fma", {3, fmal}},
    {"mad", {3, fmal}},
    {"rcp", {1, [](Real a, Real, Real) { return 1 / a; }}},
    {"sqrt", {1, [](Real a, Real, Real) { return std::sqrt(a); }}},
    {"neg", {1, [](Real a, Real, Real) { return -a; }}},
    {"abs", {1, [](Real a, Real, Real) { return std::abs(a); }}},
    {"copysign", {2, [](Real a, Real b, Real) { return std::copysign(b, a); }}},
    {"min", {2, least}},
    {"max", {2, [](Real a, Real b, Real) { return -least(-a, -b, 0); }}},
    {"rsqrt", {1, [](Real a, Real, Real) { return 1 / std::sqrt(a); }}},
    {"ex2", {1, [](Real a, Real, Real) { return std::exp2(a); }}},
    {"lg2", {1, [](Real a, Real, Real) { return std::log2(a); }}},
    {"tanh", {1, [](Real a, Real, Real) { return std::tanh(a); }}},
    {"sin", {1, [](Real a, Real, Real) { return std::sin(a); }}},
    {"cos", {1, [](Real a, Real, Real) { return std::cos(a); }}}};

Cases cases_for(const Float& type, int operands) {
  if (operands == 1) return combinations(type.bits() == 16 ? every_half() : type.values(4000));
  if (operands == 2) return combinations(type.values(12), type.values(12));
  Cases cases = combinations(type.values(0), type.values(0), {0, 1, type.rounded(-0.0), type.rounded(-INFINITY)});
  for (const Operands& x : combinations(type.values(8), type.values(8))) {  // All but the product's error cancels.
    cases.push_back({x.a, x.b, type.rounded(-type.value(x.a) * type.value(x.b))});
    cases.push_back({x.a, x.b, x.a});
  }
  return cases;
}

/// Also checks the form for pairs, if the type has 16 bits: against the single form, on two cases at once.
void check_float(const std::string& start, const Float& type, Real ulps = 0) {
  const std::string opcode = start + std::string(type.name);
  const Operation& operation = operations.at(start.substr(0, start.find('.')));
  const Snippet single{opcode, std::string(operation.operands + 1, width_letter(type.bits()))};
  const Cases cases = cases_for(type, operation.operands);
  check_form(single, cases, [&](const Operands& x, Bits given) {
    const Real a = type.value(type.flushed(x.a, opcode));
    const Real b = type.value(type.flushed(x.b, opcode));
    const Real c = type.value(type.flushed(x.c, opcode));
    Real exact = ulps > 0 ? operation.exact(a, b, c)
                          : nearly_exact([&] { return operation.exact(a, b, c); }, rounding_of(opcode));
    if (has(opcode, ".NaN") && std::isunordered(a, b)) exact = NAN;
    if (has(opcode, "div.approx") && std::abs(b) > 0x1p126 && std::isfinite(b)) exact = a * std::copysign(0, b);
    const bool is_near = std::isfinite(exact) && std::abs(type.value(given) - exact) < ulps * type.ulp(exact);
    return is_near && exact != 0 ? type.flushed(given, opcode) : result_of(opcode, type, exact, given);
  });
  if (type.bits() != 16) return;
  const Values singles = run_snippet(single, cases);
  Cases pairs;
  for (std::size_t low = 0; low < cases.size(); ++low) {
    const std::size_t high = (low * 7 + 1) % cases.size();
    const auto pair = [&](Bits Operands::* operand) { return cases[high].*operand << 16 | cases[low].*operand; };
    pairs.push_back({pair(&Operands::a), pair(&Operands::b), pair(&Operands::c), singles[high] << 16 | singles[low]});
  }
  check_form({opcode + "x2", std::string(operation.operands + 1, 'r')}, pairs, [](const Operands& x) { return x.e; });
}

TEST_CASE("fp32 and fp64 arithmetic rounds once, in each direction") {
  for (const std::string_view name : {"add.", "sub.", "mul.", "fma.", "mad.", "div.", "rcp.", "sqrt."}) {
    const bool can_saturate = name != "div." && name != "rcp." && name != "sqrt.";
    for (const std::string_view rounding : roundings) {
      const std::string start = fmt::format("{}{}.", name, rounding.substr(1));
      check_float(start, f64);
      check_float(start, f32);
      check_float(start + "ftz.", f32);
      if (can_saturate) check_float(start + "sat.", f32);
    }
  }
  for (const char* start : {"add.", "sub.ftz.", "mul.ftz.sat."}) check_float(start, f32);
}

TEST_CASE("fp16 and bf16 arithmetic rounds once") {
  for (const std::string start : {"add.", "add.rn.", "sub.", "mul.", "mul.rn.", "fma.rn."}) {
    for (const char* modifiers : {"", "ftz.", "sat.", "ftz.sat."}) check_float(start + modifiers, f16);
  }
  check_float("fma.rn.relu.", f16);
  check_float("fma.rn.ftz.relu.", f16);
  check_float("fma.rn.", bf16);
  check_float("fma.rn.relu.", bf16);
  // 1 + 2^-7 times 1.5 is a tie of bf16, which an addend too small for fp64 decides.
  const Bits tiny = bf16.rounded(-0x1p-120);
  CHECK(run_snippet({"fma.rn.bf16", "hhhh"}, {{0x3F81, 0x3FC0, 0}, {0x3F81, 0x3FC0, tiny}}) == Values{0x3FC2, 0x3FC1});
}

TEST_CASE("signs, minima and maxima treat zeros and NaN as IEEE 754 says") {
  for (const std::string start : {"neg.", "abs.", "min.", "max."}) {
    for (const Float& type : {f16, bf16, f32, f64}) check_float(start, type);
    for (const Float& type : {f16, f32}) check_float(start + "ftz.", type);
  }
  for (const Float& type : {f16, bf16, f32}) {
    check_float("min.NaN.", type);
    check_float("max.NaN.", type);
  }
  check_float("copysign.", f32);
  check_float("copysign.", f64);
}

TEST_CASE("approximate instructions are within 2 ulp of libm, which is as good as PTX promises or better") {
  for (const std::string start : {"div.approx.", "div.full.", "rcp.approx.", "sqrt.approx.", "rsqrt.approx.",
                                  "ex2.approx.", "lg2.approx.", "sin.approx.", "cos.approx."}) {
    check_float(start, f32, 2);
    check_float(start + "ftz.", f32, 2);
  }
  check_float("tanh.approx.", f32, 2);
  check_float("tanh.approx.", f16, 1);
  check_float("ex2.approx.", f16, 1);
  for (const char* start : {"rcp.approx.ftz.", "rsqrt.approx.", "rsqrt.approx.ftz."}) check_float(start, f64, 2);
}

}  // namespace
}  // namespace attnparity::testing
