#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace attnparity::cudart {

inline constexpr std::size_t most_ptx_bytes = std::size_t{1} << 30;

struct Ptx {
  std::string text;
  int architecture = 0;  ///< 80 for compute_80.
};

/// The PTX of what an A100 would run, from the fat binary that `bytes` begin with. Throws InputError if that is
/// malformed, and Unsupported, with the flag of nvcc that helps, if it has no such PTX.
Ptx ptx_for_sm80(std::string_view bytes);

}  // namespace attnparity::cudart
