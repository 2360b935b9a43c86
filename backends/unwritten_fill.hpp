#pragma once

#include <cstddef>

namespace attnparity {

/// Each byte of memory that nothing has written: NaN in every floating-point type, and one that no instruction of a GPU
/// gives.
inline constexpr std::byte unwritten_fill{0xFF};

}  // namespace attnparity
