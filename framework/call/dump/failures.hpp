#pragma once

#include <string>
#include <vector>

#include "framework/call/dump/dump.hpp"

namespace attnparity::inline call {

/// Stands in Dump::strings for what a backend that failed has left in the place of its result.
inline constexpr const char* failure_mark = "(failed)";

/// Marks exceptions and their messages, the number NaN as a result, and None or text as an output. `nones` are the
/// names that hold None. The names of `part` are still those that were saved.
void mark_failures(Dump& part, const std::vector<std::string>& nones);

}  // namespace attnparity::inline call
