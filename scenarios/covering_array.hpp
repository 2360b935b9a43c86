#pragma once

#include <vector>

#include "framework/base/core/index.hpp"

namespace attnparity {

/// Rows of one level for each factor, in which every combination of the levels of any `strength` factors occurs.
/// `level_counts` are from 1 up, and `strength` is from 1 to their number. The rows depend on nothing else, so they are
/// the same on every machine. Throws InputError if there are too many combinations.
std::vector<std::vector<Index>> covering_array(const std::vector<Index>& level_counts, Index strength);

}  // namespace attnparity
