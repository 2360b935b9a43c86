#pragma once

#include <span>

#include "framework/explain/diagnosis/row_call.hpp"

namespace attnparity::inline explain {

/// Edited rows as an ordinary attention call, which the real judge can judge.
struct SubProblem {
  Problem problem;
  Outputs outputs;
};

/// Rows that share their keys and values become one batch entry, and their mask, bias and ALiBi one dense bias, so
/// every position keeps its meaning. `calls` must not be empty; they share their scale and cap, and each sees a key.
SubProblem make_sub_problem(const Failure& failure, std::span<const RowCall> calls);

}  // namespace attnparity::inline explain
