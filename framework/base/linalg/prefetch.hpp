#pragma once

#include <cstdint>

namespace attnparity::inline base {

/// Asks for a line to be brought into the second-level cache. The address need not be valid.
inline void prefetch(std::uintptr_t address) {
  __builtin_prefetch(reinterpret_cast<const void*>(address), 0, 2);  // NOLINT(performance-no-int-to-ptr)
}

}  // namespace attnparity::inline base
