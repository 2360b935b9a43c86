#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "framework/problem/problem.hpp"

namespace attnparity {

/// What `problem` needs that `capabilities` does not declare, as "does not take a softcap or sinks"; nothing if all
/// is declared.
std::optional<std::string> missing_capabilities(const Problem& problem, std::uint64_t capabilities);

}  // namespace attnparity
