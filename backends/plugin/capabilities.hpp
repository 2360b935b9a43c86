#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "framework/call/backend/features.hpp"

namespace attnparity {

/// What `problem` needs that `capabilities` does not declare, as "does not take a softcap or sinks"; nothing if all
/// is declared.
std::optional<std::string> missing_capabilities(const Problem& problem, std::uint64_t capabilities);

/// No bit stands for a score_mod, so a plugin that sets them all is still not given one.
Features features_of(std::uint64_t capabilities);

}  // namespace attnparity
