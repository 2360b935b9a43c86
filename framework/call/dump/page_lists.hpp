#pragma once

#include <optional>
#include <utility>

#include "framework/call/dump/layers.hpp"

namespace attnparity::inline call {

/// The block_table and kv_lengths that FlashInfer's three lists say, if they were saved. Throws InputError.
std::optional<std::pair<Tensor, Tensor>> read_page_lists(const LayerReader& reader);

}  // namespace attnparity::inline call
