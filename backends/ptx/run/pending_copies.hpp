#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <vector>

#include "backends/ptx/program.hpp"

namespace attnparity::ptx {

/// A warp's cp.async instructions that some of its lanes have not yet waited for. Each lane counts its own groups.
struct PendingCopies {
  struct Copy {
    std::array<std::uint32_t, warp_size> offset;  ///< In shared memory.
    std::array<std::uint32_t, warp_size> group;
    LaneMask lanes;
    int size_bytes;
    Site site;
  };

  std::vector<Copy> copies;
  std::array<std::uint32_t, warp_size> committed{};
  /// By an mbarrier's offset: each lane's groups before this one are done when a wait on it ends.
  std::map<std::uint32_t, std::array<std::uint32_t, warp_size>> tracked;
};

}  // namespace attnparity::ptx
