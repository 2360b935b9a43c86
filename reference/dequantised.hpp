#pragma once

#include "framework/judge/expectation.hpp"

namespace attnparity {

/// The problem as a kernel sees it that rounds those operands, times their descales, to the input type.
Problem as_dequantised(const Problem& problem, const Dequantised& way);

}  // namespace attnparity
