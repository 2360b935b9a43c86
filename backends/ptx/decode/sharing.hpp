#pragma once

#include <span>

#include "backends/ptx/program.hpp"

namespace attnparity::ptx {

/// Tells locks and flags from sums, by where the results of atomics go: compilers write both with the same
/// instructions. Each register must still have rows of its own. Returns whether blocks may wait for each other.
bool settle_sharing(std::span<Instruction> code, std::size_t row_count);

}  // namespace attnparity::ptx
