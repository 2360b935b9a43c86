#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <span>

#include "backends/ptx/program.hpp"
#include "backends/ptx/run/pending_copies.hpp"

namespace attnparity::ptx {

class Block;

template <class Visit>
void for_each_lane(LaneMask lanes, const Visit& visit) {
  for (; lanes != 0; lanes &= lanes - 1) visit(std::countr_zero(lanes));
}

constexpr bool has_lane(LaneMask lanes, int lane) { return (lanes >> lane & 1) != 0; }

/// Those where the predicate holds.
LaneMask lanes_where(const Row& predicate);

/// 32 threads. Those that are at the same instruction run it together, and the lowest instruction goes first, which
/// brings them together again after a branch.
struct Warp {
  static constexpr int no_barrier = -1;

  Row& output(const Instruction& instruction, int place) const { return registers[instruction.rows[place]]; }
  const Row& input(const Instruction& instruction, int place) const {
    return registers[instruction.rows[instruction.outputs + place]];
  }
  /// The lane's number in its block.
  int thread(int lane) const { return index * warp_size + lane; }
  int first_active() const { return std::countr_zero(active); }

  bool can_run() const { return (alive & ~stalled) != 0 && waits_at == no_barrier; }
  /// Until it cannot run, or has had its turn.
  void take_turn();

  Row* registers = nullptr;
  LaneMask active = 0;  ///< The lanes that run the present instruction.
  Block* block = nullptr;
  int index = 0;
  std::span<std::byte> local_memory;  ///< Of each lane in turn.
  PendingCopies copies;

  std::array<std::uint32_t, warp_size> next{};  ///< Each lane's instruction, while it does not run.
  LaneMask alive = 0;
  LaneMask stalled = 0;  ///< They wait for other lanes.
  LaneMask rested = 0;   ///< They used up a turn, and may be waiting for the others in a loop.
  int waits_at = no_barrier;
  std::uint32_t barrier_votes = 0;  ///< Of the latest barrier: how many threads gave true.
  std::uint64_t executed = 0;
  std::uint64_t end_of_turn = 0;  ///< A count of `executed`, or 0 once it seems to wait in a loop.
  bool has_polled = false;  ///< It has read a signal in this pass of a loop, and so may be waiting for another thread.
};

}  // namespace attnparity::ptx
