#include "backends/ptx/run/shared_memory.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "backends/ptx/run/block.hpp"
#include "backends/ptx/run/spaces.hpp"

namespace attnparity::ptx {
namespace {

constexpr std::uint8_t several = 0xFF;

constexpr std::uint8_t unwritten = 0x80;
constexpr std::uint8_t contested = 0x40;  // Written while a copy to it was pending: either may come last.
constexpr std::uint8_t pending_count = 0x3F;

const char* why_undefined(std::uint8_t state) {
  if ((state & pending_count) != 0) return "shared memory that is read before its cp.async is waited for";
  if ((state & contested) != 0) return "shared memory that was written while a cp.async to it was pending";
  return "shared memory that is read before it is written";
}

/// A call of memcmp would cost more than the rest of an access.
template <int Size>
auto as_words(const void* bytes) {
  std::pair<std::uint64_t, std::uint64_t> words;
  std::memcpy(&words.first, bytes, std::min(Size, 8));
  if constexpr (Size > 8) std::memcpy(&words.second, static_cast<const std::byte*>(bytes) + 8, 8);
  return words;
}

template <int Size, class Change>
void change_bytes(std::uint8_t* bytes, const Change& change) {
#pragma GCC unroll 1  // Once unrolled, it would not be vectorised.
  for (int i = 0; i < Size; ++i) bytes[i] = static_cast<std::uint8_t>(change(bytes[i]));
}

/// Whether every byte is `value`.
template <int Size>
bool are_all(const std::uint8_t* bytes, std::uint8_t value) {
  const std::uint64_t word = value * (UINT64_MAX / 255 >> 8 * (8 - std::min(Size, 8)));
  return as_words<Size>(bytes) == std::pair{word, Size > 8 ? word : 0};
}

}  // namespace

void SharedMemory::reset(std::size_t size_bytes) {
  Line fresh{};
  fresh.state.fill(unwritten);
  lines_.assign((size_bytes + line_bytes - 1) / line_bytes, fresh);
  signallers_.assign(lines_.size(), 0);
  size_bytes_ = size_bytes;
  clocks = {};
}

bool SharedMemory::has_seen_all(const Touches& touches, int warp) const {
  bool has_seen = true;
  if (has_rival(touches, warp)) {
    for_each_lane(touches.warps & ~(1U << warp),
                  [&](int other) { has_seen &= clocks.has_seen(warp, other, touches.time); });
  }
  return has_seen;
}

template <int Size>
SharedMemory::Place SharedMemory::locate(const Access& access, int lane, const char* verb) {
  const auto offset = static_cast<std::uint32_t>(access.address[lane]);
  if (offset % Size != 0 || std::size_t{offset} + Size > size_bytes_) [[unlikely]] {
    report_bad_access(access, lane, verb, shared_memory_name, static_cast<std::int32_t>(offset), size_bytes_);
  }
  return {lines_[offset / line_bytes], offset % line_bytes};
}

template <int Size>
[[gnu::always_inline]] inline void SharedMemory::record(Touches& touches, unsigned first, int warp, Site site,
                                                        bool is_strong) const {
  const auto me = static_cast<std::uint8_t>(warp + 1);
  const auto plain = static_cast<std::uint16_t>(is_strong ? 0 : ((1U << Size) - 1) << first);
  std::uint8_t* by = touches.by.data() + first;
  if (touches.time != clocks.now() && has_seen_all(touches, warp)) {
    touches.by = {};
    std::memset(by, me, Size);
    touches.time = clocks.now();
    touches.warps = 1U << warp;
    touches.site = site;
    touches.plain = plain;
    return;
  }
  change_bytes<Size>(by, [me](std::uint8_t other) { return other == 0 || other == me ? me : several; });
  touches.warps |= 1U << warp;
  touches.plain |= plain;
}

void SharedMemory::require_ordered(const Access& access, int lane, const Touches& touches, unsigned byte, bool writes) {
  const int warp = access.warp.index;
  const std::uint8_t by = touches.by[byte];
  if (by == 0 || !has_rival(touches, warp)) return;
  const WarpMask others = (by == several ? touches.warps : 1U << (by - 1)) & ~(1U << warp);
  // A line does not say which of several warps touched a byte, so one that is ordered excuses all. Several that wrote
  // it plainly wrote one value, and a reader that is among them reads its own.
  const bool was_plain = (touches.plain >> byte & 1) != 0;
  bool is_ordered = others == 0 || (by == several && !writes && was_plain && has_lane(touches.warps, warp));
  for_each_lane(others, [&](int other) { is_ordered = is_ordered || clocks.has_seen(warp, other, touches.time); });
  if (is_ordered || (access.is_strong && !was_plain)) return;

  const Block& block = *access.warp.block;
  const auto offset = static_cast<std::uint32_t>(access.address[lane]);
  const bool they_read = &touches == &lines_[offset / line_bytes].reads;
  block.fault(
      Finding::race, access.by(lane),
      fmt::format("a race on shared memory: warp {} {} byte {}, which warp {} {} at {}, with no barrier between", warp,
                  writes ? "writes" : "reads", offset / line_bytes * line_bytes + byte, std::countr_zero(others),
                  they_read ? "uses" : "writes", block.program().source.place_of(touches.site)));
}

void SharedMemory::load_with_care(const Access& access, int lane, Place place, std::byte* data) {
  std::uint8_t last_state = 0;
  std::byte garbage{};
  for (int i = 0; i < access.size_bytes; ++i) {
    const std::uint8_t state = place.line.state[place.first + i];
    if (state == 0) {
      require_ordered(access, lane, place.line.writes, place.first + i, false);
      continue;
    }
    if (state != last_state) garbage = access.warp.block->undefined(access.by(lane), why_undefined(state));
    last_state = state;
    data[i] = garbage;
  }
}

/// A strong read may be of a flag, so it comes after what the line's strong writers did before they signalled.
void SharedMemory::acquire(const Access& access) {
  WarpMask writers = 0;
  for_each_lane(access.lanes, [&](int lane) {
    const auto offset = static_cast<std::uint32_t>(access.address[lane]);
    if (offset < size_bytes_) writers |= signallers_[offset / line_bytes];
  });
  clocks.receive(access.warp.index, writers);
}

void SharedMemory::load(const Access& access, LaneData& data) {
  if (access.instruction.sharing == Sharing::signal) acquire(access);
  const int warp = access.warp.index;
  with_constant_size(access.size_bytes, [&]<int Size>() {
    for_each_lane(access.lanes, [&](int lane) {
      const Place place = locate<Size>(access, lane, "read");
      std::memcpy(data.of(lane), place.line.bytes.data() + place.first, Size);
      if (!are_all<Size>(place.line.state.data() + place.first, 0) || has_rival(place.line.writes, warp)) [[unlikely]] {
        load_with_care(access, lane, place, data.of(lane));
      }
      record<Size>(place.line.reads, place.first, warp, access.instruction.site, access.is_strong);
    });
  });
}

/// Checks a write for races, and says whether anybody could tell that it was made.
template <int Size>
bool SharedMemory::prepare_write(const Access& access, int lane, Place place, const std::byte* data) {
  Line& line = place.line;
  const int warp = access.warp.index;
  const bool is_same = as_words<Size>(line.bytes.data() + place.first) == as_words<Size>(data);
  const bool is_defined = are_all<Size>(line.state.data() + place.first, 0);
  if (is_same && is_defined && !access.is_strong) {
    // It joins those who have just written that value; or else, like a read, it races only with a change.
    if (has_rival(line.writes, warp) && line.writes.by[place.first] != 0) return true;
    record<Size>(line.reads, place.first, warp, access.instruction.site, false);
    return false;
  }
  if (!has_rival(line.reads, warp) && !has_rival(line.writes, warp) &&
      (is_defined || are_all<Size>(line.state.data() + place.first, unwritten))) {
    std::memset(line.state.data() + place.first, 0, Size);
    return true;
  }
  for (int i = 0; i < Size; ++i) {
    const unsigned byte = place.first + i;
    std::uint8_t& state = line.state[byte];
    const bool differs = line.bytes[byte] != data[i];
    if (differs || (state & unwritten) != 0) {
      require_ordered(access, lane, line.reads, byte, true);
      require_ordered(access, lane, line.writes, byte, true);
    }
    state = (state & pending_count) == 0 ? 0 : state | (differs ? contested : 0);
  }
  return true;
}

void SharedMemory::store(const Access& access, const LaneData& data) {
  with_constant_size(access.size_bytes, [&]<int Size>() {
    for_each_lane(access.lanes, [&](int lane) {
      const Place place = locate<Size>(access, lane, "write");
      if (!prepare_write<Size>(access, lane, place, data.of(lane))) return;
      std::memcpy(place.line.bytes.data() + place.first, data.of(lane), Size);
      record<Size>(place.line.writes, place.first, access.warp.index, access.instruction.site, access.is_strong);
      if (access.is_strong) signallers_[&place.line - lines_.data()] |= 1U << access.warp.index;
    });
  });
  if (access.is_strong) clocks.signal(access.warp.index);
}

LaneMask SharedMemory::start_copy(const Access& access, const LaneData& data) {
  LaneMask pending = 0;
  with_constant_size(access.size_bytes, [&]<int Size>() {
    for_each_lane(access.lanes, [&](int lane) {
      const Place place = locate<Size>(access, lane, "write");
      if (!prepare_write<Size>(access, lane, place, data.of(lane))) return;
      std::memcpy(place.line.bytes.data() + place.first, data.of(lane), Size);
      change_bytes<Size>(place.line.state.data() + place.first,
                         [](std::uint8_t state) { return state + ((state & pending_count) != pending_count ? 1 : 0); });
      pending |= 1U << lane;
    });
  });
  return pending;
}

void SharedMemory::finish_copy(const Warp& warp, const PendingCopies::Copy& copy, LaneMask lanes, bool is_for_all) {
  with_constant_size(copy.size_bytes, [&]<int Size>() {
    for_each_lane(lanes, [&](int lane) {
      Line& line = lines_[copy.offset[lane] / line_bytes];
      const unsigned first = copy.offset[lane] % line_bytes / Size * Size;
      change_bytes<Size>(line.state.data() + first,
                         [](std::uint8_t state) { return state - ((state & pending_count) != 0 ? 1 : 0); });
      if (!is_for_all) record<Size>(line.writes, first, warp.index, copy.site, false);
    });
  });
}

}  // namespace attnparity::ptx
