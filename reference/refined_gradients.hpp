#pragma once

#include <span>
#include <vector>

#include "reference/backward_strip.hpp"

namespace attnparity {

/// The full budgets of some rows of one gradient. `queries` are those that stream_gradients found.
std::vector<RefinedRow> refine_gradient_rows(const Problem& problem, const NoiseModel& model, Gradient gradient,
                                             std::span<const QueryStats> queries, std::span<const Index> rows);

}  // namespace attnparity
