#include "backends/ptx/run/warp.hpp"

#include <algorithm>
#include <utility>

#include "backends/ptx/run/block.hpp"
#include "framework/base/linalg/vectorised.hpp"

namespace attnparity::ptx {
namespace {

constexpr std::uint64_t instructions_per_turn = 1 << 15;
constexpr std::uint32_t nowhere = UINT32_MAX;

constexpr Row lane_bits = [] {
  Row bits{};
  for (int lane = 0; lane < warp_size; ++lane) bits.lane[lane] = 1U << lane;
  return bits;
}();

ATTNPARITY_VECTORISED void run_on_some_lanes(const Instruction& instruction, Warp& warp) {
  Row before[most_outputs];
  for (int i = 0; i < instruction.outputs; ++i) before[i] = warp.output(instruction, i);
  instruction.run(instruction, warp);
  const LaneMask active = warp.active;
  for (int i = 0; i < instruction.outputs; ++i) {
    Row& row = warp.output(instruction, i);
#pragma omp simd
    for (int lane = 0; lane < warp_size; ++lane) {
      const std::uint32_t kept = (lane_bits.lane[lane] & active) == 0 ? UINT32_MAX : 0;
      row.lane[lane] = (row.lane[lane] & ~kept) | (before[i].lane[lane] & kept);
    }
  }
}

/// The lanes of a warp that are at one instruction, run until they part, wait, or reach other lanes.
class Group {
 public:
  explicit Group(Warp& warp) : warp_(warp), code_(warp.block->program().code.data()) {
    const LaneMask ready = warp.alive & ~warp.stalled;
    if ((ready & ~warp.rested) == 0) warp.rested = 0;
    at_ = lowest(ready & ~warp.rested);
    lanes_ = lanes_at(at_, ready);
    others_at_ = lowest(ready & ~warp.rested & ~lanes_);
  }

  LaneMask run() {
    while (lanes_ != 0 && at_ < others_at_ && warp_.waits_at == Warp::no_barrier &&
           warp_.executed < warp_.end_of_turn) {
      if (lanes_ == warp_.alive) run_simple_instructions();
      ++warp_.executed;
      step(code_[at_]);
    }
    const LaneMask last = lanes_;
    leave(lanes_, at_);
    return last;
  }

 private:
  std::uint32_t lowest(LaneMask lanes) const {
    std::uint32_t least = nowhere;
    for_each_lane(lanes, [&](int lane) { least = std::min(least, warp_.next[lane]); });
    return least;
  }

  LaneMask lanes_at(std::uint32_t at, LaneMask among) const {
    LaneMask found = 0;
    for_each_lane(among, [&](int lane) { found |= warp_.next[lane] == at ? 1U << lane : 0; });
    return found;
  }

  void leave(LaneMask lanes, std::uint32_t at) {
    for_each_lane(lanes, [&](int lane) { warp_.next[lane] = at; });
    lanes_ &= ~lanes;
  }

  /// Where nearly all the time goes.
  void run_simple_instructions() {
    Warp& warp = warp_;
    warp.active = lanes_;
    const Instruction* first = code_ + at_;
    const Instruction* instruction = first;
    for (; instruction->is_simple; ++instruction) instruction->run(*instruction, warp);
    at_ += instruction - first;
    warp.executed += instruction - first;
  }

  void execute(const Instruction& instruction, LaneMask active) {
    warp_.active = active;
    (active == warp_.alive ? instruction.run : run_on_some_lanes)(instruction, warp_);
  }

  void step(const Instruction& instruction) {
    LaneMask active = lanes_;
    if (instruction.guard != no_row) {
      const LaneMask holds = lanes_where(warp_.registers[instruction.guard]);
      active &= instruction.is_guard_negated ? ~holds : holds;
    }
    if (active == 0) {
      ++at_;
    } else if (instruction.flow == Flow::branch) {
      branch(static_cast<std::uint32_t>(instruction.constant), active);
    } else if (instruction.flow == Flow::exit) {
      warp_.alive &= ~active;
      warp_.stalled = 0;  // They may have been waiting for these.
      leave(lanes_, at_ + 1);
    } else if (instruction.flow >= Flow::aligned) {
      meet(instruction, active);
    } else {
      execute(instruction, active);
      ++at_;
    }
  }

  void branch(std::uint32_t target, LaneMask taken) {
    if (target <= at_) {
      warp_.block->require_progress({warp_, code_[at_], std::countr_zero(taken)});
      if (std::exchange(warp_.has_polled, false)) warp_.end_of_turn = 0;
    }
    if (taken == lanes_) {
      at_ = target;
    } else {
      leave(taken, target);
      leave(lanes_, at_ + 1);
    }
  }

  /// Of the stalled lanes, those here or at another warp barrier for whom all that they name have come.
  LaneMask complete_meetings(const Instruction& instruction) const {
    const auto mask_of = [&](int lane) {
      const Instruction& own = code_[warp_.next[lane]];
      return warp_.input(own, own.inputs - 1).lane[lane];
    };
    const LaneMask here = lanes_at(at_, warp_.stalled);
    LaneMask complete = 0;
    for_each_lane(here, [&](int lane) {
      const LaneMask mask = mask_of(lane);
      LaneMask present = here;
      if (instruction.flow == Flow::warp_barrier) {
        for_each_lane(warp_.stalled & mask & ~here, [&](int other) {
          if (code_[warp_.next[other]].flow == Flow::warp_barrier && mask_of(other) == mask) present |= 1U << other;
        });
      }
      if ((mask & warp_.alive & ~present) == 0) complete |= (mask & present) | 1U << lane;
    });
    return complete;
  }

  void meet(const Instruction& instruction, LaneMask active) {
    if (active == warp_.alive) {
      if (instruction.run != nullptr) execute(instruction, active);
      ++at_;
      return;
    }
    warp_.stalled |= active;
    leave(active, at_);
    leave(lanes_, at_ + 1);
    const LaneMask complete = complete_meetings(instruction);
    if (complete != 0 && instruction.run != nullptr) execute(instruction, complete);
    for_each_lane(complete, [&](int lane) { ++warp_.next[lane]; });
    warp_.stalled &= ~complete;
    warp_.rested &= ~complete;
  }

  Warp& warp_;
  const Instruction* code_;
  std::uint32_t at_ = 0;
  std::uint32_t others_at_ = nowhere;
  LaneMask lanes_ = 0;
};

}  // namespace

ATTNPARITY_VECTORISED LaneMask lanes_where(const Row& predicate) {
  LaneMask lanes = 0;
#pragma omp simd reduction(| : lanes)
  for (int lane = 0; lane < warp_size; ++lane) lanes |= predicate.lane[lane] & lane_bits.lane[lane];
  return lanes;
}

void Warp::take_turn() {
  end_of_turn = executed + instructions_per_turn;
  LaneMask last = 0;
  while (can_run() && executed < end_of_turn) last = Group(*this).run();
  if (can_run() && last != alive) rested |= last;
}

}  // namespace attnparity::ptx
