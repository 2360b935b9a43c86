#pragma once

#include <map>
#include <string>
#include <string_view>

#include "framework/mask/mask.hpp"
#include "framework/tensor/tensor.hpp"

namespace attnparity {

/// A mask from one expression over b, h, q_idx, kv_idx, q_len, kv_len and the named `tensors`, with Python's syntax
/// and torch's semantics. Throws InputError with the column of the fault; so may the mask's own methods, where an
/// index leaves its tensor only for some pairs.
Mask expression_mask(const MaskShape& shape, std::string_view expression,
                     const std::map<std::string, Tensor>& tensors = {});

}  // namespace attnparity
