#pragma once

#include <optional>
#include <string>
#include <vector>

#include "framework/dump/layers.hpp"
#include "framework/dump/settings.hpp"
#include "framework/mask/mask.hpp"

namespace attnparity {

/// All that hides keys from a saved call, or adds to its scores pair by pair.
struct SavedMask {
  std::optional<Mask> mask;        ///< The intersection of `parts`.
  std::vector<std::string> parts;  ///< In words: "causal (top-left)".
  std::optional<Tensor> bias;      ///< The tensor `bias`, or an additive `mask` that does more than hide.
  Doubts doubts;
};

/// `dtype` is the call's. Throws InputError.
SavedMask read_mask(const LayerReader& reader, const CallSettings& settings, const MaskShape& shape, DType dtype);

}  // namespace attnparity
