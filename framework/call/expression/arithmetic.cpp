#include "framework/call/expression/arithmetic.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <stdexcept>

#include "framework/base/numeric/rounding.hpp"
#include "framework/base/tensor/tensor.hpp"

namespace attnparity::inline call::expression {
namespace {

template <class T>
struct Outcome {
  T value;
  Fault fault = Fault::none;
};

template <class T>
constexpr Interval<Index> limits_of{std::numeric_limits<T>::min(), std::numeric_limits<T>::max()};

Outcome<Index> add(Index a, Index b) {
  const bool overflows = __builtin_add_overflow(a, b, &a);
  return {a, overflows ? Fault::overflow : Fault::none};
}

Outcome<Index> subtract(Index a, Index b) {
  const bool overflows = __builtin_sub_overflow(a, b, &a);
  return {a, overflows ? Fault::overflow : Fault::none};
}

Outcome<Index> multiply(Index a, Index b) {
  const bool overflows = __builtin_mul_overflow(a, b, &a);
  return {a, overflows ? Fault::overflow : Fault::none};
}

Outcome<Index> floor_divide(Index a, Index b) {
  if (b == 0) return {0, Fault::division_by_zero};
  if (b == -1) return subtract(0, a);
  return {a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0)};
}

/// Has the sign of the divisor, as in Python.
template <class T>
Outcome<T> modulo(T a, T b) {
  if (b == 0) return {0, Fault::division_by_zero};
  T rest = 0;
  if constexpr (std::is_floating_point_v<T>) {
    rest = std::fmod(a, b);
  } else if (b != -1) {
    rest = a % b;
  }
  return {rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest};
}

/// Not floor(a / b), whose quotient may round up to a whole number: 1 // 0.1 is 9.
Outcome<double> floor_divide(double a, double b) {
  const auto [rest, fault] = modulo(a, b);
  return {std::isinf(rest) ? -1 : std::round((a - rest) / b), fault};
}

Outcome<Index> integer_power(Index base, Index exponent) {
  if (exponent < 0) return {0, Fault::negative_count};
  if (base >= -1 && base <= 1 && exponent > 2) exponent = 2 - exponent % 2;  // Any other base soon overflows.
  Outcome<Index> product{1};
  for (; exponent > 0 && product.fault == Fault::none; --exponent) product = multiply(product.value, base);
  return product;
}

Outcome<Index> shift_right(Index a, Index count) {
  if (count < 0) return {0, Fault::negative_count};
  return {a >> std::min<Index>(count, 63)};
}

Outcome<Index> shift_left(Index a, Index count) {
  if (count < 0) return {0, Fault::negative_count};
  const Index shifted = count < 64 ? a << count : 0;
  return {shifted, shift_right(shifted, count).value == a ? Fault::none : Fault::overflow};
}

Outcome<Index> truncate(double a) {
  if (!(a >= -0x1p63 && a < 0x1p63)) return {0, Fault::overflow};
  return {static_cast<Index>(a)};
}

Outcome<Index> position(Index index, Index size) {
  if (index < -size || index >= size) return {0, Fault::out_of_range};
  return {index < 0 ? index + size : index};
}

/// Fills a step's results from a function of one or two operands of type T, and fits them to the step's dtype.
template <class T>
class Loop {
 public:
  Loop(DType dtype, const std::array<Lane, 3>& operands, std::span<Value> results)
      : dtype_(dtype), first_(operands[0]), second_(operands[1]), results_(results) {}

  template <class Function>
  Fault operator()(Function function) const {
    const Interval<Index> limits = integer_limits(dtype_);
    const Lane first = first_;
    const Lane second = second_;
    Index at = 0;
    for (Value& result : results_) {
      const auto [value, fault] = outcome(call(function, first, second, at++));
      if (fault != Fault::none) return fault;
      if constexpr (std::is_floating_point_v<decltype(value)>) {
        result.real = round_to(value, dtype_);
      } else {
        if (!limits.contains(value)) return Fault::overflow;
        result.integer = value;
      }
    }
    return Fault::none;
  }

 private:
  template <class Function>
  static auto call(Function function, Lane first, Lane second, Index at) {
    if constexpr (std::is_invocable_v<Function, T>) {
      return function(as<T>(first[at]));
    } else {
      return function(as<T>(first[at]), as<T>(second[at]));
    }
  }
  template <class Result>
  static Outcome<Result> outcome(Outcome<Result> result) {
    return result;
  }
  template <class Result>
  static Outcome<Result> outcome(Result value) {
    return {value};
  }

  DType dtype_;
  Lane first_;
  Lane second_;
  std::span<Value> results_;
};

template <class T>
Fault apply_common(const Step& step, const Loop<T>& each) {
  switch (step.op) {
    case Op::convert:
      if (is_float(step.dtype)) return each([](T a) { return static_cast<double>(a); });
      if constexpr (std::is_floating_point_v<T>) return each([](T a) { return truncate(a); });
      return each([](T a) { return a; });
    case Op::floor_divide:
      return each([](T a, T b) { return floor_divide(a, b); });
    case Op::modulo:
      return each([](T a, T b) { return modulo(a, b); });
    case Op::minimum:  // A NaN on either side is the result, as in torch.
      return each([](T a, T b) { return a < b || std::isnan(a) ? a : b; });
    case Op::maximum:
      return each([](T a, T b) { return a > b || std::isnan(a) ? a : b; });
    case Op::less:
      return each([](T a, T b) { return Index{a < b}; });
    case Op::less_equal:
      return each([](T a, T b) { return Index{a <= b}; });
    case Op::equal:
      return each([](T a, T b) { return Index{a == b}; });
    default:
      throw std::logic_error("an expression's operation does not apply to its operands");
  }
}

Fault apply_to_reals(const Program& program, const Step& step, const Loop<double>& each) {
  const bool is_lenient = program.purpose == Purpose::score;
  switch (step.op) {
    case Op::detach:
      return each([](double a) { return a; });
    case Op::function:
      return each([&](double a) { return step.function->at(a).value; });
    case Op::convert:
      if (!is_lenient || is_float(step.dtype)) return apply_common(step, each);
      return each([limits = integer_limits(step.dtype)](double a) {
        const auto [value, fault] = truncate(a);
        return fault == Fault::none && limits.contains(value) ? value : limits.low;
      });
    case Op::abs:
      return each([](double a) { return std::abs(a); });
    case Op::add:
      return each([](double a, double b) { return a + b; });
    case Op::subtract:
      return each([](double a, double b) { return a - b; });
    case Op::multiply:
      return each([](double a, double b) { return a * b; });
    case Op::divide:
      return each([&](double a, double b) {
        return Outcome<double>{a / b, b == 0 && !is_lenient ? Fault::division_by_zero : Fault::none};
      });
    case Op::power:
      return each([](double a, double b) { return std::pow(a, b); });
    default:
      return apply_common(step, each);
  }
}

Fault apply_to_integers(const Program& program, const Step& step, const Loop<Index>& each) {
  switch (step.op) {
    case Op::abs:
      return each([](Index a) { return a < 0 ? subtract(0, a) : Outcome<Index>{a}; });
    case Op::position:
      return each([size = step.constant.integer](Index a) { return position(a, size); });
    case Op::lookup: {
      const Table& table = program.tables[step.table];
      if (is_float(step.dtype)) return each([&](Index a) { return table.reals[a]; });
      return each([&](Index a) { return table.integers[a]; });
    }
    case Op::add:
      return each([](Index a, Index b) { return add(a, b); });
    case Op::subtract:
      return each([](Index a, Index b) { return subtract(a, b); });
    case Op::multiply:
      return each([](Index a, Index b) { return multiply(a, b); });
    case Op::power:
      return each([](Index a, Index b) { return integer_power(a, b); });
    case Op::shift_left:
      return each([](Index a, Index b) { return shift_left(a, b); });
    case Op::shift_right:
      return each([](Index a, Index b) { return shift_right(a, b); });
    case Op::bit_and:
      return each([](Index a, Index b) { return a & b; });
    case Op::bit_or:
      return each([](Index a, Index b) { return a | b; });
    case Op::bit_xor:
      return each([](Index a, Index b) { return a ^ b; });
    default:
      return apply_common(step, each);
  }
}

std::string cause_of(const Program& program, const Step& step, Fault fault, Value operand) {
  if (fault == Fault::overflow) return fmt::format("the value overflows {}", dtype_name(step.dtype));
  if (fault == Fault::division_by_zero) return "division by zero";
  if (fault == Fault::negative_count)
    return step.op == Op::power ? "an integer to a negative power" : "a negative shift";
  const Table& table = program.tables[step.table];
  return fmt::format("index {} is out of range for an axis of size {} ('{}' has shape {})", operand.integer,
                     step.constant.integer, table.name, format_dims(table.shape));
}

}  // namespace

Interval<Index> integer_limits(DType dtype) {
  if (dtype == DType::boolean) return limits_of<bool>;
  if (dtype == DType::u8) return limits_of<std::uint8_t>;
  if (dtype == DType::i8) return limits_of<std::int8_t>;
  if (dtype == DType::i16) return limits_of<std::int16_t>;
  return dtype == DType::i32 ? limits_of<std::int32_t> : limits_of<Index>;
}

Fault apply(const Program& program, const Step& step, const std::array<Lane, 3>& operands, std::span<Value> results) {
  if (step.op == Op::select) {
    for (Index at = 0; at < std::ssize(results); ++at) results[at] = operands[operands[0][at].integer != 0 ? 1 : 2][at];
    return Fault::none;
  }
  return step.real_operands ? apply_to_reals(program, step, {step.dtype, operands, results})
                            : apply_to_integers(program, step, {step.dtype, operands, results});
}

void fail(const Program& program, const Step& step, Fault fault, Value operand, std::string_view when) {
  fail(step.place, fmt::format("{}{}", cause_of(program, step, fault, operand), when));
}

}  // namespace attnparity::inline call::expression
