#pragma once

#include <optional>
#include <string>

#include "framework/judge/oracle.hpp"

namespace attnparity::inline explain {

/// A sentence on the faults that these inputs could not have shown. It reads a few numbers a row, and no scores.
std::optional<std::string> blind_spots(const Problem& problem, const Expectation& expectation);

}  // namespace attnparity::inline explain
