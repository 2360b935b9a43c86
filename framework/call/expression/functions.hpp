#pragma once

#include <span>
#include <string>
#include <vector>

#include "framework/call/expression/builder.hpp"

namespace attnparity::inline call::expression {

/// Builds a call of an operator, a function or a preset. Throws InputError for an unknown name or wrong arguments.
Term call(Builder& builder, const MaskShape& shape, const std::string& name, std::span<const Term> arguments);

/// "causal", "sliding_window_top_left" and so on.
std::vector<std::string> preset_words();

}  // namespace attnparity::inline call::expression
