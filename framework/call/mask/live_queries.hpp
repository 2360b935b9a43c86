#pragma once

#include <vector>

#include "framework/call/mask/mask.hpp"

namespace attnparity::inline call {

/// For each query of one tile of queries, whether it sees any key.
std::vector<bool> live_queries(const Mask& mask, Index b, Index h, Index q_tile);

}  // namespace attnparity::inline call
