#pragma once

#include <cstddef>
#include <optional>
#include <string>

#include "framework/call/backend/outputs.hpp"

namespace attnparity {

/// Each byte of a result before an emulated call. It makes a NaN that the machine's arithmetic does not.
inline constexpr std::byte unwritten_fill{0xFF};

/// Words on the elements of a padded result that still hold the fill, if any that a kernel must write do.
std::optional<std::string> find_unwritten(const Problem& problem, Role role, const Tensor& result);

}  // namespace attnparity
