// How a block's warps wait for each other, and what it means when they wait for ever.

#include <fmt/format.h>

#include <algorithm>

#include "backends/ptx/run/block.hpp"
#include "framework/base/core/words.hpp"

namespace attnparity::ptx {

void Block::arrive(Warp& warp, const Instruction& instruction, const Arrival& arrival) {
  const Actor actor{warp, instruction, warp.first_active()};
  if (arrival.barrier >= barrier_count || arrival.threads % warp_size != 0) {
    fault(Finding::barrier, actor,
          fmt::format("a barrier needs a number below {} and a count of whole warps, got {} and {}", barrier_count,
                      arrival.barrier, arrival.threads));
  }
  Barrier& barrier = barriers_[arrival.barrier];
  barrier.arrived |= 1U << warp.index;
  barrier.threads = arrival.threads;
  barrier.votes += arrival.votes;
  const auto id = static_cast<int>(arrival.barrier);
  if (arrival.waits) {
    warp.waits_at = id;
  } else {
    barrier.of_leavers.include(shared_.clocks.release(warp.index));
  }
  release_if_complete(id);
}

/// As on a GPU, a barrier does not wait for warps that have ended.
void Block::release_if_complete(int id) {
  const Barrier& barrier = barriers_[id];
  if (barrier.arrived == 0) return;
  const WarpMask ended = ~living_warps();
  const bool has_all = (barrier.arrived | ended) == every_warp;
  const auto arrived_threads = static_cast<std::uint32_t>(std::popcount(barrier.arrived) * warp_size);
  const bool is_of_block = barrier.threads == 0 || barrier.threads == warps_.size() * warp_size;
  if (is_of_block ? !has_all : arrived_threads < barrier.threads) return;
  WarpMask released = 0;
  for (Warp& warp : warps_) {
    if (warp.waits_at != id) continue;
    warp.waits_at = Warp::no_barrier;
    warp.barrier_votes = barrier.votes;
    released |= 1U << warp.index;
  }
  Clocks& clocks = shared_.clocks;
  if (released == barrier.arrived && is_of_block) {
    clocks.settle();
  } else {
    Clock clock = barrier.of_leavers;
    const WarpMask gone = is_of_block ? ended & ~barrier.arrived : 0;
    for_each_lane(released | gone, [&](int warp) { clock.include(clocks.release(warp)); });
    for_each_lane(released, [&](int warp) { clocks.acquire(warp, clock); });
  }
  barriers_[id] = {};
}

void Block::report_deadlock() const {
  const std::vector<Instruction>& code = program().code;
  const auto place = [&](const Warp& warp, int lane) { return program().source.place_of(code[warp.next[lane]].site); };
  for (const Warp& warp : warps_) {
    if (warp.stalled == 0) continue;
    const int lane = std::countr_zero(warp.stalled);
    const Instruction& instruction = code[warp.next[lane]];
    LaneMask elsewhere = 0;
    for_each_lane(warp.alive, [&](int other) { elsewhere |= warp.next[other] != warp.next[lane] ? 1U << other : 0; });
    const int other = std::countr_zero(elsewhere) % warp_size;
    if (instruction.flow == Flow::collective && code[warp.next[other]].flow == Flow::collective &&
        code[warp.next[other]].run == instruction.run) {
      throw Unsupported(fmt::format("the emulated sm_80 cannot join lanes that wait at two instructions: {} and {}",
                                    place(warp, lane), place(warp, other)));
    }
    fault(Finding::barrier, {warp, instruction, lane},
          fmt::format("a barrier or warp instruction cannot complete: lane {} of the warp never comes, and waits at {}",
                      other, place(warp, other)));
  }
  const Warp& warp = *std::ranges::find_if(warps_, [](const Warp& each) { return each.alive != 0; });
  const Barrier& barrier = barriers_[warp.waits_at];
  const int lane = std::countr_zero(warp.alive);
  fault(Finding::barrier, {warp, code[warp.next[lane] - 1], lane},
        fmt::format("barrier {} cannot complete: {} of its {} threads have come, and no other can", warp.waits_at,
                    std::popcount(barrier.arrived) * warp_size,
                    barrier.threads == 0 ? grid_->threads_per_block() : barrier.threads));
}

void Block::report_endless_loop(const Actor& actor) const {
  fault(Finding::endless_loop, actor,
        fmt::format("a loop has not ended after {} instructions of one block",
                    with_commas(static_cast<Index>(options().most_instructions))));
}

}  // namespace attnparity::ptx
