#pragma once

#include "framework/call/mask/block_mask.hpp"

namespace attnparity {

/// With queries and keys exchanged: for each tile of keys, the tiles of queries that see some of it.
BlockMask transposed(const BlockMask& mask);

}  // namespace attnparity
