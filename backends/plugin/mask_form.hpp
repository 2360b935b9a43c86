#pragma once

#include <attnparity/plugin.h>

#include <cstdint>
#include <optional>

#include "framework/call/mask/mask.hpp"

namespace attnparity {

struct MaskForm {
  ap_mask mask{};
  ap_alignment alignment = AP_TOP_LEFT;
};

/// The simplest form that `capabilities` allows and that says exactly what `mask` says, judged by its content; nothing
/// if there is none. The tensors of a block or dense mask are left absent.
std::optional<MaskForm> mask_form(const Mask& mask, std::uint64_t capabilities);

}  // namespace attnparity
