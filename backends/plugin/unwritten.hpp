#pragma once

#include <optional>
#include <string>

#include "framework/call/backend/outputs.hpp"

namespace attnparity {

/// Words on the elements of a padded result that still hold unwritten_fill, if any that a kernel must write do.
std::optional<std::string> find_unwritten(const Problem& problem, Role role, const Tensor& result);

}  // namespace attnparity
