#pragma once

#include "backends/ptx/run/block.hpp"

namespace attnparity::ptx {

/// Spreads the blocks over the cores, and returns the most instructions that one took. Throws KernelFault.
std::uint64_t run_grid(const Grid& grid);

}  // namespace attnparity::ptx
