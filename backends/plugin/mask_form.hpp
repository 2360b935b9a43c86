#pragma once

#include <attnparity/plugin.h>

#include <cstdint>
#include <optional>

#include "framework/call/mask/mask.hpp"

namespace attnparity {

/// The simplest form that `capabilities` allows and that says exactly what `mask` says, judged by its content; nothing
/// if there is none. The tensors of a block or dense mask are left absent.
std::optional<ap_mask> mask_form(const Mask& mask, std::uint64_t capabilities);

}  // namespace attnparity
