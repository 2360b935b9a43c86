#include "framework/call/expression/partials.hpp"

#include <numbers>
#include <stdexcept>

namespace attnparity::inline call::expression {
namespace {

constexpr double e = fp32_roundoff;

/// No kernel is held to more than fp32.
FloatFormat format_of(DType dtype) { return is_16_bit_float(dtype) ? float_format(dtype) : fp32_format; }

FloatFormat coarser(const FloatFormat& a, const FloatFormat& b) { return a.epsilon > b.epsilon ? a : b; }

/// GPUs divide to within 2 ulp.
Partials quotient(const Bounded& a, const Bounded& b) {
  const double value = a.value / b.value;
  const double square = b.value * b.value;
  const Bounded by_a{1 / b.value, b.width / square + 4 * e / std::abs(b.value)};
  const Bounded by_b{-value / b.value,
                     (a.width + times(std::abs(value), 2 * b.width + 8 * e * std::abs(b.value))) / square};
  return {{value, 4 * e * std::abs(value)}, {by_a, by_b}};
}

/// CUDA's powf is good to 4 ulp. As exp2(b log2 a), it also has the error of that product.
Partials power(const Bounded& a, const Bounded& b) {
  const double value = std::pow(a.value, b.value);
  const double log = a.value == 0 ? 0 : std::log(std::abs(a.value));
  const double relative = e * (8 + 2 * std::abs(b.value * log));
  const double below = std::pow(a.value, b.value - 1);
  const double by_a = times(b.value, below);
  const double by_b = times(value, log);
  const double curvature = times(b.value * (b.value - 1), std::pow(a.value, b.value - 2));
  const double mixed = std::abs(below * (1 + b.value * log));
  return {{value, relative * std::abs(value)},
          {{{by_a, times(std::abs(curvature), a.width) + times(mixed, b.width) + relative * std::abs(by_a)},
            {by_b, times(mixed, a.width) + std::abs(by_b) * (std::abs(log) * b.width + relative) +
                       6 * e * std::abs(value)}}}};
}

/// Near a tie, a kernel may follow either operand. At one, torch gives each a half.
Partials extreme(const Bounded& a, const Bounded& b, bool takes_a, double reach) {
  const double share = a.value == b.value ? 0.5 : takes_a || std::isnan(a.value) ? 1 : 0;
  const double doubt = std::abs(a.value - b.value) <= reach * (a.width + b.width) ? 1 : 0;
  return {{share > 0 ? a.value : b.value}, {{{share, doubt}, {1 - share, doubt}}}};
}

}  // namespace

StepAnalysis::StepAnalysis(const Step& step, const ScoreArithmetic& arithmetic)
    : step_(step),
      arithmetic_(arithmetic),
      format_(arithmetic.stored.inner ? coarser(format_of(step.dtype), arithmetic.input) : format_of(step.dtype)),
      backward_roundoff_((arithmetic.rounds_backward ? coarser(format_, arithmetic.input) : format_).unit_roundoff()) {}

// An error that does not depend on the score is the same in many pairs, so it is no draw from a uniform distribution.
// Its size stands for a standard deviation, which is 1 / sqrt(3) of a half-width.
double StepAnalysis::rounding(double value, bool is_known) const {
  // A stand-in for -inf may overflow, and is then no less of one.
  const double error =
      std::min(is_known ? std::abs(round_to(value, format_) - value) : infinity, ulp(value, format_) / 2);
  return step_.depends_on.score && !is_known ? error : std::numbers::sqrt3 * std::min(error, std::abs(value));
}

Partials StepAnalysis::of_exact(double value) const {
  // A Python number has no rounding until it meets a tensor.
  const bool is_python = step_.op == Op::constant;
  return {{value, std::isfinite(value) && !is_python ? rounding(value, true) : 0}};
}

Partials StepAnalysis::of(const Bounded& a, const Bounded& b) const {
  Partials partials = local(a, b);
  auto& [value, width] = partials.result;
  if (!std::isfinite(value) || arithmetic_.reach == 0)
    return {{value}, {{{partials.slopes[0].value}, {partials.slopes[1].value}}}};
  const auto& [by_a, by_b] = partials.slopes;
  const bool is_curved = (step_.op == Op::function || step_.op == Op::power) && !(by_a.width < std::abs(by_a.value));
  width += is_curved ? secant(a, b, value) : times(std::abs(by_a.value) + by_a.width, a.width);
  width += times(std::abs(by_b.value) + by_b.width, b.width);
  const bool only_chooses =
      step_.op == Op::detach || step_.op == Op::abs || step_.op == Op::minimum || step_.op == Op::maximum;
  if (!only_chooses) width += rounding(value, width == 0);
  return partials;
}

// Where the slope says little, as for a root near 0. An end that has no value would make the kernel's NaN.
double StepAnalysis::secant(const Bounded& a, const Bounded& b, double value) const {
  const auto change = [&](double side) {
    return std::abs(local({a.value + side * arithmetic_.reach * a.width}, b).result.value - value);
  };
  return std::fmax(change(-1), change(1));
}

Partials StepAnalysis::local(const Bounded& a, const Bounded& b) const {
  switch (step_.op) {
    case Op::convert:
    case Op::detach:
      return {{a.value}, {{{1}}}};
    case Op::abs: {
      const double sign = a.value == 0 ? 0 : std::copysign(1, a.value);
      return {{std::abs(a.value)}, {{{sign, std::abs(a.value) < arithmetic_.reach * a.width ? 2.0 : 0}}}};
    }
    case Op::function:
      return of_function(a);
    case Op::add:
      return {{a.value + b.value}, {{{1}, {1}}}};
    case Op::subtract:
      return {{a.value - b.value}, {{{1}, {-1}}}};
    case Op::multiply:
      return {{a.value * b.value}, {b, a}};
    case Op::divide:
      return quotient(a, b);
    case Op::power:
      return power(a, b);
    case Op::minimum:
      return extreme(a, b, a.value < b.value, arithmetic_.reach);
    case Op::maximum:
      return extreme(a, b, a.value > b.value, arithmetic_.reach);
    default:
      throw std::logic_error("a step of a score_mod has no derivative");
  }
}

Partials StepAnalysis::of_function(const Bounded& a) const {
  const Elementary& function = *step_.function;
  const auto [value, slope, curvature, slope_by_value] = function.at(a.value);
  const double relative = function.relative * e + (function.is_approximated ? arithmetic_.tanh_error : 0);
  const double reduction = std::isfinite(a.value) ? 2 * e * std::abs(a.value) : 0;
  const double error = relative * std::abs(value) + function.absolute * e + times(std::abs(slope), reduction);
  const double slope_error = times(std::abs(curvature), a.width + reduction) +
                             times(std::abs(slope_by_value), error + ulp(value, format_) / 2) +
                             e * (function.relative * std::abs(slope) + function.absolute);
  return {{value, error}, {{{slope, slope_error}}}};
}

}  // namespace attnparity::inline call::expression
