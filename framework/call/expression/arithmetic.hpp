#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "framework/call/expression/program.hpp"

namespace attnparity::inline call::expression {

/// Where torch would raise, wrap around or leave the result undefined.
enum class Fault : std::uint8_t { none, overflow, division_by_zero, negative_count, out_of_range };

/// The values of a boolean or integer dtype.
Interval<Index> integer_limits(DType dtype);

/// An operand with a value for each result, or one value (a stride of 0) for them all.
struct Lane {
  const Value* values = nullptr;
  Index stride = 0;

  Value operator[](Index at) const { return values[at * stride]; }
};

struct Pair {
  Index b;
  Index h;
  Index q_idx;
  Index kv_idx;
};

/// Of a step with no operands, other than the score.
inline Value leaf_value(const Step& step, const Pair& pair) {
  if (step.op == Op::batch) return {pair.b};
  if (step.op == Op::head) return {pair.h};
  if (step.op == Op::query) return {pair.q_idx};
  return step.op == Op::key ? Value{pair.kv_idx} : step.constant;
}

/// Runs a step that has operands, once for each of `results`, and stops at the first fault. This is the one statement
/// of what each operation means: folding constants, evaluation and interval analysis all come here.
Fault apply(const Program& program, const Step& step, const std::array<Lane, 3>& operands, std::span<Value> results);

/// Throws InputError for a fault of `step`, whose first operand was `operand`; `when` ends the message.
[[noreturn]] void fail(const Program& program, const Step& step, Fault fault, Value operand, std::string_view when);

}  // namespace attnparity::inline call::expression
