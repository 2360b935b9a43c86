#pragma once

#include <optional>
#include <string_view>

#include "backends/ptx/decode/builder.hpp"

namespace attnparity::ptx {

/// Of %tid.x and its kin; nothing for another name. Throws Lacking for one whose value only a GPU knows.
std::optional<Value> read_special_register(std::string_view name, Builder& builder);

}  // namespace attnparity::ptx
