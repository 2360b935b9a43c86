#pragma once

#include "framework/judge/expectation.hpp"

namespace attnparity::inline judge {

/// How much truncation an output with fp32 inputs shows. Truncation pulls a sum towards 0 along its running value, so
/// only an error with that direction earns its allowance. `expectation` allows none, and has running means.
TruncationShares truncation_shown(const Expectation& expectation, const Tensor& out, double z);

}  // namespace attnparity::inline judge
