#pragma once

#include <functional>
#include <optional>
#include <string>

#include "framework/judge/evidence.hpp"

namespace attnparity::inline judge {

/// Says so, if in some head the budget would admit an output that ignores the scores and is far from the reference.
/// `without_scores` makes that output, and is called only where the budget reaches so far. `max_abs` is the largest
/// error of the evidence's own output.
std::optional<std::string> blind_budget(const Evidence& evidence, double max_abs,
                                        const std::function<Tensor()>& without_scores);

}  // namespace attnparity::inline judge
