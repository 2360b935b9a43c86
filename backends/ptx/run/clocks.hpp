#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "backends/ptx/run/warp.hpp"

namespace attnparity::ptx {

using WarpMask = std::uint32_t;
inline constexpr WarpMask every_warp = UINT32_MAX;
inline constexpr int most_warps = a100::most_threads / warp_size;

using Time = std::uint32_t;

/// For each warp, the time up to which its work is known to be done.
struct Clock {
  std::array<Time, most_warps> of{};

  void include(const Clock& other) {
    for (int warp = 0; warp < most_warps; ++warp) of[warp] = std::max(of[warp], other.of[warp]);
  }
};

/// What comes before what among a block's warps, on any GPU: vector clocks.
class Clocks {
 public:
  Time now() const { return now_; }
  /// Whether all that was done at `time` comes before all that is still to be done.
  bool is_settled(Time time) const { return time <= settled_; }
  /// Whether what `other` did at `time` comes before what `warp` does now.
  bool has_seen(int warp, int other, Time time) const { return seen_[warp].of[other] >= time; }

  /// A barrier of the whole block.
  void settle() { settled_ = now_++; }
  /// All that the warp has done and seen so far.
  Clock release(int warp) {
    Clock clock = seen_[warp];
    clock.of[warp] = now_++;
    return clock;
  }
  void acquire(int warp, const Clock& clock) { seen_[warp].include(clock); }

  /// A strong write may raise a flag. Whoever reads one is taken to have seen the latest of each warp that wrote it.
  void signal(int warp) { signalled_[warp] = release(warp); }
  void receive(int warp, WarpMask writers) {
    for_each_lane(writers & ~(1U << warp), [&](int writer) { acquire(warp, signalled_[writer]); });
  }

 private:
  Time now_ = 1;
  Time settled_ = 0;
  std::array<Clock, most_warps> seen_;
  std::array<Clock, most_warps> signalled_;
};

}  // namespace attnparity::ptx
