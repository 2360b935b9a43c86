#pragma once

#include <cstring>
#include <map>
#include <utility>
#include <vector>

#include "backends/ptx/run/actor.hpp"

namespace attnparity::ptx {

/// What a block read of other blocks' flags, tickets and locks. A rehearsal needs the same, to take the same path.
class SignalLog {
 public:
  void record(const Access& access, const LaneData& data) {
    constexpr std::size_t most_entries = 4096;
    if (entries_ == most_entries) return;
    LaneData read{};
    copy_lanes(access, data, read);
    std::vector<Entry>& entries = tapes_[key_of(access)].entries;
    if (entries.empty() || std::memcmp(&entries.back().data, &read, sizeof read) != 0) {
      entries.push_back({read, 0});
      ++entries_;
    }
    ++entries.back().repeats;
  }

  /// Uses the entry up. Past the log's end, it leaves `data` as memory has it.
  void replay(const Access& access, LaneData& data) {
    Tape& tape = tapes_[key_of(access)];
    if (tape.next == tape.entries.size()) return;
    copy_lanes(access, tape.entries[tape.next].data, data);
    if (--tape.entries[tape.next].repeats == 0) ++tape.next;
  }

 private:
  struct Entry {
    LaneData data;
    std::uint64_t repeats;
  };
  struct Tape {
    std::vector<Entry> entries;
    std::size_t next = 0;
  };

  static std::pair<int, Site> key_of(const Access& access) { return {access.warp.index, access.instruction.site}; }
  static void copy_lanes(const Access& access, const LaneData& from, LaneData& to) {
    for_each_lane(access.lanes, [&](int lane) { std::memcpy(to.of(lane), from.of(lane), access.size_bytes); });
  }

  std::map<std::pair<int, Site>, Tape> tapes_;
  std::size_t entries_ = 0;
};

}  // namespace attnparity::ptx
