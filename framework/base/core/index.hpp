#pragma once

#include <cstdint>

namespace attnparity::inline base {

/// Every size, position and stride. Signed, so that differences of positions need no care.
using Index = std::int64_t;

constexpr Index ceil_div(Index count, Index step) { return (count + step - 1) / step; }
constexpr Index round_up(Index count, Index step) { return ceil_div(count, step) * step; }

}  // namespace attnparity::inline base
