#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace attnparity::inline base {

/// "unknown KIND 'NAME'", then the nearest of `known` if one is close, then all of them.
std::string unknown_name_message(std::string_view kind, std::string_view name, const std::vector<std::string>& known);

}  // namespace attnparity::inline base
