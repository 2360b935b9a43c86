#pragma once

#include <string_view>

namespace attnparity {

std::string_view version();

}  // namespace attnparity
