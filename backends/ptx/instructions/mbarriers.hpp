#pragma once

#include "backends/ptx/decode/form.hpp"

namespace attnparity::ptx {

/// Counts arrivals at the mbarrier that operand `address` names, and gives its state before them. Those that `drop`
/// are not expected in later phases.
Value arrive_at_mbarrier(Form& form, std::size_t address, Value count, bool drops);

}  // namespace attnparity::ptx
