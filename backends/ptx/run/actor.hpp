#pragma once

#include "backends/ptx/run/warp.hpp"

namespace attnparity::ptx {

/// A thread at an instruction.
struct Actor {
  const Warp& warp;
  const Instruction& instruction;
  int lane;
};

/// What each lane reads or writes: at most 16 bytes, from the start of its part.
struct alignas(64) LaneData {
  std::uint32_t word[warp_size][4];

  /// Those of an atomic.
  std::array<std::uint64_t, 2> operands(int lane) const {
    return std::bit_cast<std::array<std::uint64_t, 2>>(word[lane]);
  }
  std::byte* of(int lane) { return reinterpret_cast<std::byte*>(word[lane]); }
  const std::byte* of(int lane) const { return reinterpret_cast<const std::byte*>(word[lane]); }
};

/// One memory instruction of a warp.
struct Access {
  Warp& warp;
  const Instruction& instruction;
  LaneMask lanes;
  int size_bytes;          ///< 1, 2, 4, 8 or 16.
  bool is_strong = false;  ///< Atomic, volatile or ordered: made for threads to communicate with no barrier.
  std::array<Address, warp_size> address;

  Actor by(int lane) const { return {warp, instruction, lane}; }
};

/// Calls work.operator()<size_bytes>().
template <class Work>
void with_constant_size(int size_bytes, const Work& work) {
  switch (size_bytes) {
    case 1:
      return work.template operator()<1>();
    case 2:
      return work.template operator()<2>();
    case 4:
      return work.template operator()<4>();
    case 8:
      return work.template operator()<8>();
    default:
      return work.template operator()<16>();
  }
}

}  // namespace attnparity::ptx
