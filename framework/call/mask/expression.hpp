#pragma once

#include <map>
#include <string>
#include <string_view>

#include "framework/base/tensor/tensor.hpp"
#include "framework/call/mask/mask.hpp"

namespace attnparity::inline call {

/// A mask from one expression over b, h, q_idx, kv_idx, q_len, kv_len, presets and the named `tensors`, with Python's
/// syntax and torch's semantics (docs/reference/masks.md). Throws InputError with the column of the fault, even for one
/// that only some pairs have, such as an index out of range: the mask that it returns never throws.
Mask expression_mask(const MaskShape& shape, std::string_view source,
                     const std::map<std::string, Tensor>& tensors = {});

}  // namespace attnparity::inline call
