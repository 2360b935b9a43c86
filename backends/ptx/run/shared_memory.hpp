#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "backends/ptx/run/actor.hpp"
#include "backends/ptx/run/clocks.hpp"

namespace attnparity::ptx {

/// A block's shared memory, and for each byte whether it is defined, and which warps have touched it since the last
/// barrier. Races are between warps: a warp's own lanes run in step. Each access throws KernelFault if it is out of
/// bounds, misaligned or in a race.
class SharedMemory {
 public:
  void reset(std::size_t size_bytes);

  void load(const Access& access, LaneData& data);
  void store(const Access& access, const LaneData& data);
  /// The bytes are undefined until finish_copy. Returns the lanes that need it.
  LaneMask start_copy(const Access& access, const LaneData& data);
  /// Other warps still need a barrier, unless it `is_for_all`.
  void finish_copy(const Warp& warp, const PendingCopies::Copy& copy, LaneMask lanes, bool is_for_all);

  Clocks clocks;

 private:
  static constexpr int line_bytes = 16;
  using PerByte = std::array<std::uint8_t, line_bytes>;

  /// The reads, or the writes, of a line since `time`. A store that changes nothing counts as a read.
  struct Touches {
    PerByte by;  ///< 0, a warp's index + 1, or `several`.
    Time time = 0;
    WarpMask warps = 0;
    Site site = 0;
    std::uint16_t plain = 0;  ///< A bit for each byte that had one which is not strong.
  };

  struct Line {
    std::array<std::byte, line_bytes> bytes;
    PerByte state;  ///< 0 if it is defined; else flags, and a count of pending copies.
    Touches reads;
    Touches writes;
  };

  struct Place {
    Line& line;
    unsigned first;
  };

  template <int Size>
  Place locate(const Access& access, int lane, const char* verb);
  template <int Size>
  void record(Touches& touches, unsigned first, int warp, Site site, bool is_strong) const;
  template <int Size>
  bool prepare_write(const Access& access, int lane, Place place, const std::byte* data);

  bool has_rival(const Touches& touches, int warp) const {
    return !clocks.is_settled(touches.time) && (touches.warps & ~(1U << warp)) != 0;
  }
  bool has_seen_all(const Touches& touches, int warp) const;
  void require_ordered(const Access& access, int lane, const Touches& touches, unsigned byte, bool writes);
  void acquire(const Access& access);
  void load_with_care(const Access& access, int lane, Place place, std::byte* data);

  std::vector<Line> lines_;
  std::vector<WarpMask> signallers_;  ///< For each line, the warps that have made a strong write to it.
  std::size_t size_bytes_ = 0;
};

}  // namespace attnparity::ptx
