#pragma once

#include "backends/ptx/decode/form.hpp"

namespace attnparity::ptx {

/// Counts arrivals at the mbarrier that operand `address` names, and gives its state before them. Those that `drop`
/// are not expected in later phases.
Value arrive_at_mbarrier(Form& form, std::size_t address, Value count, bool drops);

/// Of copies.cpp. Its inputs are an mbarrier's address, and whether the lane's wait on that is over.
void finish_tracked_copies(const Instruction& instruction, Warp& warp);

}  // namespace attnparity::ptx
