#pragma once

#include <span>
#include <vector>

#include "reference/noise_model.hpp"

namespace attnparity {

/// The full budgets of `rows`, each of which sees a key and has a finite result.
std::vector<RefinedRow> refine_rows(const Problem& problem, const NoiseModel& model, std::span<const Index> rows);

}  // namespace attnparity
