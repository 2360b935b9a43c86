#pragma once

#include <optional>
#include <string>
#include <utility>

#include "framework/call/problem/problem.hpp"

namespace attnparity::inline runs {

/// A difference that no rounding makes, however small its effect: in dropout, or in the descales of the same codes.
/// Gives the name of a FirstDifference's tensor, and words. The calls' outputs have one shape.
std::optional<std::pair<std::string, std::string>> stated_storage_difference(const Problem& a, const Problem& b);

}  // namespace attnparity::inline runs
