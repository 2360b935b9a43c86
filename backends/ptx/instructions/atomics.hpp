#pragma once

#include <array>

#include "backends/ptx/decode/form.hpp"
#include "backends/ptx/run/spaces.hpp"

namespace attnparity::ptx {

/// An atomic on 2, 4 or 8 bytes. Gives the old value.
Value emit_update(Builder& builder, Reference place, int size_bytes, Update operation, std::array<Value, 2> operands,
                  Sharing sharing = Sharing::signal);

}  // namespace attnparity::ptx
