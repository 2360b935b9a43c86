#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "framework/mask/mask.hpp"
#include "framework/tensor/tensor.hpp"

namespace attnparity {

/// A mask from one expression over b, h, q_idx, kv_idx, q_len, kv_len, presets and the named `tensors`, with Python's
/// syntax and torch's semantics (docs/masks.md). Throws InputError with the column of the fault, even for one that
/// only some pairs have, such as an index out of range: the mask that it returns never throws.
Mask expression_mask(const MaskShape& shape, std::string_view source,
                     const std::map<std::string, Tensor>& tensors = {});

/// The tensors that an expression names, each once, in order of appearance. Throws InputError for bad syntax.
std::vector<std::string> expression_names(std::string_view source);

}  // namespace attnparity
