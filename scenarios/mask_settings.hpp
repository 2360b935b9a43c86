#pragma once

#include <optional>

#include "framework/core/random.hpp"
#include "framework/mask/mask.hpp"
#include "scenarios/settings.hpp"

namespace attnparity {

/// The mask that a scenario's "mask" describes, if any. Per-token tensors are drawn to fit the shape.
std::optional<Mask> read_mask(Settings settings, const MaskShape& shape, const Random& random);

}  // namespace attnparity
