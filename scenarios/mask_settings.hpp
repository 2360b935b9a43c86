#pragma once

#include <optional>

#include "framework/base/core/random.hpp"
#include "framework/base/tensor/tensor.hpp"
#include "framework/call/mask/mask.hpp"
#include "scenarios/settings.hpp"

namespace attnparity {

struct DrawnMask {
  std::optional<Mask> mask = {};
  std::optional<Tensor> bias = {};  ///< [batch, heads, 1, Lk]: top-k's values, where they are added to the scores too.
};

/// Whether a bare string is a name, and no expression.
bool names_a_preset(const std::string& text);

/// The mask that a scenario's "mask" describes, if any. Per-token tensors are drawn to fit the shape.
DrawnMask read_mask(Settings settings, const MaskShape& shape, DType dtype, const Random& random);

}  // namespace attnparity
