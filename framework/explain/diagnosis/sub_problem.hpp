#pragma once

#include <span>

#include "framework/explain/diagnosis/row_call.hpp"

namespace attnparity::inline explain {

/// Puts edited rows before the real judge, as an ordinary attention call.
/// Rows that share their keys and values become one batch entry, and their mask, bias and ALiBi one dense bias, so
/// every position keeps its meaning. `calls` must not be empty; they share their scale, cap and dropout's factor, and
/// each sees a key.
std::vector<Result> judge_rows(const Failure& failure, std::span<const RowCall> calls);
/// In the rows of Effort.
double judging_effort(std::span<const RowCall> calls);

}  // namespace attnparity::inline explain
