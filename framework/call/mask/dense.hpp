#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "framework/base/tensor/tensor.hpp"
#include "framework/call/mask/mask.hpp"

namespace attnparity::inline call {

/// To [batch, heads, Lq, Lk]. Throws InputError, which calls it `name`.
Tensor broadcast_to_pairs(std::string_view name, const Tensor& tensor, const MaskShape& shape);

/// From a boolean tensor, true where visible, that broadcasts to [batch, heads, Lq, Lk]. Throws InputError.
Mask mask_from_tensor(const MaskShape& shape, const Tensor& visible);

/// The keys that an additive term leaves visible: all but its entries of -inf or its dtype's minimum.
/// Nothing if it hides none. `bias` broadcasts to [batch, heads, Lq, Lk].
std::optional<Mask> mask_from_additive(const MaskShape& shape, const Tensor& bias);
/// Whether each of its other entries is 0.
bool only_hides(const Tensor& bias);

/// Boolean [batch or 1, heads or 1, Lq, Lk], contiguous: an axis along which the rule does not vary has size 1.
Tensor dense_mask(const Mask& mask);

/// The part of dense_mask that one row of tiles covers. `rows` is [its queries, Lk], and arrives zeroed.
void write_dense_rows(const Mask& mask, Index b, Index h, Index q_tile, std::span<std::uint8_t> rows);

}  // namespace attnparity::inline call
