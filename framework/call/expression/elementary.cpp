#include "framework/call/expression/elementary.hpp"

#include <array>
#include <cmath>
#include <numbers>

namespace attnparity::inline call::expression {
namespace {

using Point = Elementary::Point;
using std::numbers::ln10;
using std::numbers::ln2;

/// value = exp(rate x) - offset.
Point growth(double value, double rate, double offset = 0) {
  return {value, rate * (value + offset), rate * rate * (value + offset), rate};
}

/// value = ln(x) / unit.
Point logarithm(double value, double x, double unit) { return {value, 1 / (unit * x), -1 / (unit * x * x)}; }

/// value = x^exponent.
Point root(double value, double x, double exponent) {
  const double slope = exponent * std::pow(x, exponent - 1);
  return {value, slope, slope * (exponent - 1) / x, (exponent - 1) / x};
}

/// With slope = 1 + sign x value^2.
Point tangent(double value, double sign) {
  const double slope = 1 + sign * value * value;
  return {value, slope, 2 * sign * value * slope, 2 * value};
}

Point sigmoid(double x) {
  const double value = 1 / (1 + std::exp(-x));
  const double slope = value / (1 + std::exp(x));
  return {value, slope, slope * (1 - 2 * value), 1 - 2 * value};
}

Point error_function(double x) {
  const double slope = 2 * std::numbers::inv_sqrtpi * std::exp(-x * x);
  return {std::erf(x), slope, -2 * x * slope};
}

Point arctangent(double x) { return {std::atan(x), 1 / (1 + x * x), -2 * x / std::pow(1 + x * x, 2)}; }

// The relative errors are CUDA's for its library or its fast intrinsic, whichever is larger; an ulp is at most 2 units.
// The absolute ones are those of __logf, __sinf and __cosf (2^-21.41 and 2^-21.19), and of functions that end in a
// subtraction: exp(x) - 1, tanh as 2 sigmoid(2x) - 1, and erf as 1 - a polynomial x exp(-x^2), itself off by 1.5e-7.
constexpr auto elementary_table = std::to_array<Elementary>({
    {"exp", [](double x) { return growth(std::exp(x), 1); }, 4},
    {"exp2", [](double x) { return growth(std::exp2(x), ln2); }, 4},
    {"expm1", [](double x) { return growth(std::expm1(x), 1, 1); }, 4, 4},
    {"log", [](double x) { return logarithm(std::log(x), x, 1); }, 6, 6},
    {"log2", [](double x) { return logarithm(std::log2(x), x, ln2); }, 4, 6},
    {"log10", [](double x) { return logarithm(std::log10(x), x, ln10); }, 6, 6},
    {"log1p", [](double x) { return logarithm(std::log1p(x), 1 + x, 1); }, 6, 6},
    {"sqrt", [](double x) { return root(std::sqrt(x), x, 0.5); }, 4},
    {"rsqrt", [](double x) { return root(1 / std::sqrt(x), x, -0.5); }, 4},
    {"sin", [](double x) { return Point{std::sin(x), std::cos(x), -std::sin(x)}; }, 4, 7},
    {"cos", [](double x) { return Point{std::cos(x), -std::sin(x), -std::cos(x)}; }, 4, 7},
    {"tan", [](double x) { return tangent(std::tan(x), 1); }, 8},
    {"atan", arctangent, 4},
    {"sinh", [](double x) { return Point{std::sinh(x), std::cosh(x), std::sinh(x)}; }, 6},
    {"cosh", [](double x) { return Point{std::cosh(x), std::sinh(x), std::cosh(x)}; }, 6},
    {.name = "tanh",
     .at = [](double x) { return tangent(std::tanh(x), -1); },
     .relative = 4,
     .absolute = 4,
     .is_approximated = true},
    {"sigmoid", sigmoid, 9},  // An exp, a sum and a division.
    {"erf", error_function, 4, 12},
    {.name = "floor", .at = [](double x) { return Point{std::floor(x)}; }, .is_staircase = true},
    {.name = "ceil", .at = [](double x) { return Point{std::ceil(x)}; }, .is_staircase = true},
    {.name = "round", .at = [](double x) { return Point{std::nearbyint(x)}; }, .is_staircase = true},
    {.name = "trunc", .at = [](double x) { return Point{std::trunc(x)}; }, .is_staircase = true},
});

}  // namespace

std::span<const Elementary> elementary_functions() { return elementary_table; }

}  // namespace attnparity::inline call::expression
