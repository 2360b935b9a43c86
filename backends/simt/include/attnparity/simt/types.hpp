#pragma once

#include <cstddef>
#include <cstdint>

namespace attnparity::simt {

inline constexpr int warp_size = 32;

struct Bf16 {
  std::uint16_t bits;
};

struct Fp16 {
  std::uint16_t bits;
};

/// Wider than CUDA's dim3, so that a size too large for a GPU is refused and does not wrap.
struct Extent {
  std::int64_t x = 1;
  std::int64_t y = 1;
  std::int64_t z = 1;
};

struct Launch {
  Extent blocks;
  Extent threads;
  std::size_t shared_bytes = 0;
};

/// Whether CUDA allows the launch's grid and block.
constexpr bool has_valid_extents(const Launch& launch) {
  const auto within = [](const Extent& extent, const Extent& most) {
    return extent.x >= 1 && extent.y >= 1 && extent.z >= 1 && extent.x <= most.x && extent.y <= most.y &&
           extent.z <= most.z;
  };
  return within(launch.blocks, {INT32_MAX, 65535, 65535}) && within(launch.threads, {1024, 1024, 64}) &&
         launch.threads.x * launch.threads.y * launch.threads.z <= 1024;
}

}  // namespace attnparity::simt
