#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "backends/ptx/run/actor.hpp"

namespace attnparity::ptx {

using WarpMask = std::uint32_t;
inline constexpr WarpMask every_warp = UINT32_MAX;
inline constexpr int most_warps = 32;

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
  void finish_copy(const Warp& warp, const PendingCopies::Copy& copy, LaneMask lanes);

  /// All that `earlier` have done and seen comes before all that `later` will do.
  void order(WarpMask earlier, WarpMask later);

 private:
  static constexpr int line_bytes = 16;
  using Time = std::uint32_t;
  using PerByte = std::array<std::uint8_t, line_bytes>;

  /// The reads, or the writes, of a line at the latest time that it had any.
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
    return touches.time > all_ordered_ && (touches.warps & ~(1U << warp)) != 0;
  }
  void require_ordered(const Access& access, int lane, const Touches& touches, unsigned byte, bool writes);
  void acquire(const Access& access);
  void load_with_care(const Access& access, int lane, Place place, std::byte* data);

  std::vector<Line> lines_;
  std::vector<WarpMask> signallers_;  ///< For each line, the warps that have made a strong write to it.
  std::size_t size_bytes_ = 0;
  Time now_ = 1;
  Time all_ordered_ = 0;  ///< All that was done up to then comes before all that is still to be done.
  /// [w][v]: what v did up to then comes before what w does now.
  std::array<std::array<Time, most_warps>, most_warps> seen_{};
};

}  // namespace attnparity::ptx
