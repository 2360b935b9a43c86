#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "framework/judge/result.hpp"

namespace attnparity::inline explain {

/// Runs `explain`, which adds causes and remarks to `results`. A verdict must not be lost for want of its explanation,
/// so if that throws anything but Interrupted, the results are put back as they were. The first that failed, or else
/// the first, then gets the remark "`loss`: why". Returns whether `explain` came to its end.
bool explain_or_remark(std::vector<Result>& results, std::string_view loss, const std::function<void()>& explain);

}  // namespace attnparity::inline explain
