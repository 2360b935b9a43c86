#pragma once

#include <string_view>

namespace attnparity::inline base {

std::string_view version();

}  // namespace attnparity::inline base
