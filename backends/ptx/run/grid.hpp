#pragma once

#include "backends/ptx/run/block.hpp"

namespace attnparity::ptx {

/// Spreads the blocks over the cores, from the last to the first if `is_reversed`. Throws KernelFault.
void run_grid(const Grid& grid, bool is_reversed);

}  // namespace attnparity::ptx
