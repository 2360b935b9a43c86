#pragma once

#include "backends/ptx/run/block.hpp"

namespace attnparity::ptx {

/// Spreads the blocks over the cores. Throws KernelFault.
void run_grid(const Grid& grid);

}  // namespace attnparity::ptx
