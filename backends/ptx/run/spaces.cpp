#include "backends/ptx/run/spaces.hpp"

#include <fmt/format.h>

#include <atomic>
#include <cstring>

#include "backends/ptx/run/block.hpp"
#include "framework/base/core/words.hpp"

namespace attnparity::ptx {
namespace {

/// Finds the host's bytes for lanes' global addresses. They are nearly always in one region.
class GlobalPlaces {
 public:
  GlobalPlaces(const Access& access, bool writes)
      : access_(access), verb_(writes ? "write" : "read"), writes_(writes) {}

  std::byte* of(int lane) {
    const Address address = access_.address[lane];
    if (address - start_ >= starts_ || (address & (access_.size_bytes - 1)) != 0) [[unlikely]] {
      find_region(lane);
    }
    return bytes_ + (address - start_);
  }

  /// Follows of(lane).
  bool will_write(int lane, std::span<const std::byte> bytes) const {
    return access_.warp.block->will_write(access_, lane, *region_, bytes);
  }

 private:
  void find_region(int lane) {
    const Address address = access_.address[lane];
    Block& block = *access_.warp.block;
    const Region* region = region_ = block.grid().nearest(address);
    if (region == nullptr) report_stray(lane);
    const std::size_t size = region->bytes.size();
    const auto access_bytes = static_cast<std::size_t>(access_.size_bytes);
    bytes_ = region->bytes.data();
    start_ = start_of(*region, address);
    starts_ = size >= access_bytes ? size - access_bytes + 1 : 0;
    if (address - start_ >= starts_ || address % access_bytes != 0) {
      report_bad_access(access_, lane, verb_, region->name, static_cast<std::int64_t>(address - start_), size);
    }
    if (!writes_) block.note_read(*region);
    if (writes_ && !region->is_writable) {
      block.fault(Finding::write_to_input, access_.by(lane),
                  fmt::format("a write to {}, which is an input, at byte {}", region->name,
                              with_commas(static_cast<Index>(address - start_))));
    }
  }

  [[noreturn]] void report_stray(int lane) const {
    const Address address = access_.address[lane];
    const bool is_near_null = address + (Address{1} << 32) < Address{1} << 33;
    const bool is_hosts = !is_near_null && address < Address{1} << 48;
    const char* where = is_near_null ? "through a null pointer, or one cut to 32 bits"
                        : is_hosts   ? "at an address of the host's, which is in no argument"
                                     : "at an address that is in no argument, or in memory that was freed";
    access_.warp.block->fault(is_hosts ? Finding::host_address : Finding::out_of_bounds, access_.by(lane),
                              fmt::format("a {} of {} {}", verb_, counted(access_.size_bytes, "byte"), where));
  }

  const Access& access_;
  const char* verb_;
  bool writes_;
  const Region* region_ = nullptr;
  std::byte* bytes_ = nullptr;
  Address start_ = 0;
  std::size_t starts_ = 0;  ///< How many bytes of the region an access can start at.
};

template <class Byte>
Byte* place_in(std::span<Byte> bytes, std::string_view what, const Access& access, int lane, std::string_view verb) {
  const auto offset = static_cast<std::uint32_t>(access.address[lane]);
  if ((offset & (access.size_bytes - 1)) != 0 || std::size_t{offset} + access.size_bytes > bytes.size()) [[unlikely]] {
    report_bad_access(access, lane, verb, what, static_cast<std::int32_t>(offset), bytes.size());
  }
  return bytes.data() + offset;
}

std::byte* local_place(const Access& access, int lane, std::string_view verb) {
  const std::size_t size = access.warp.local_memory.size() / warp_size;
  return place_in(access.warp.local_memory.subspan(lane * size, size), "the thread's local memory", access, lane, verb);
}

/// Calls work(space, access) for the lanes of each space that a generic access reaches.
template <class Work>
void by_space(Space space, const Access& access, const Work& work) {
  if (space != Space::generic) return work(space, access);
  Access part = access;
  for (LaneMask rest = access.lanes; rest != 0; rest &= ~part.lanes) {
    const Space first = space_of(access.address[std::countr_zero(rest)]);
    part.lanes = 0;
    for_each_lane(rest, [&](int lane) { part.lanes |= space_of(access.address[lane]) == first ? 1U << lane : 0; });
    work(first, part);
  }
}

[[noreturn]] void refuse_write(const Access& access, std::string_view problem) {
  access.warp.block->fault(Finding::write_to_input, access.by(std::countr_zero(access.lanes)), problem);
}

template <class Word>
std::uint64_t update_word(std::byte* place, bool is_real, Update operation, std::uint64_t b, std::uint64_t c) {
  const std::atomic_ref<Word> word(*reinterpret_cast<Word*>(place));
  Word old = word.load();
  while (is_real && !word.compare_exchange_weak(old, static_cast<Word>(operation(old, b, c)))) continue;
  return old;
}

std::array<std::uint64_t, 2> operands_of(const LaneData& data, int lane) {
  return std::bit_cast<std::array<std::uint64_t, 2>>(data.word[lane]);
}

void update_global(const Access& access, Update operation, LaneData& data) {
  GlobalPlaces places(access, true);
  access.warp.polls += access.instruction.outputs > 0 ? 1 : 0;
  const auto update_one = access.size_bytes == 8   ? update_word<std::uint64_t>
                          : access.size_bytes == 4 ? update_word<std::uint32_t>
                                                   : update_word<std::uint16_t>;
  for_each_lane(access.lanes, [&](int lane) {
    std::byte* place = places.of(lane);
    const auto [b, c] = operands_of(data, lane);
    const bool is_real = places.will_write(lane, {data.of(lane), sizeof data.word[lane]});
    const std::uint64_t old = update_one(place, is_real, operation, b, c);
    std::memcpy(data.of(lane), &old, sizeof old);
  });
}

void update_shared(Access access, Update operation, LaneData& data) {
  SharedMemory& shared = access.warp.block->shared();
  LaneData updated;
  for_each_lane(access.lanes, [&](int lane) {
    const auto [b, c] = operands_of(data, lane);
    access.lanes = 1U << lane;
    shared.load(access, data);
    std::uint64_t value = 0;
    std::memcpy(&value, data.of(lane), access.size_bytes);
    value = operation(value, b, c);
    std::memcpy(updated.of(lane), &value, sizeof value);
    shared.store(access, updated);
  });
}

}  // namespace

void report_bad_access(const Access& access, int lane, std::string_view verb, std::string_view what,
                       std::int64_t offset, std::size_t size_bytes) {
  const auto size = static_cast<std::int64_t>(size_bytes);
  const std::string act = fmt::format("a {} of {}", verb, counted(access.size_bytes, "byte"));
  const Block& block = *access.warp.block;
  if (offset >= 0 && offset + access.size_bytes <= size) {
    block.fault(Finding::misaligned, access.by(lane),
                fmt::format("{} is misaligned, at byte {} of {}", act, with_commas(offset), what));
  }
  const std::string where =
      offset < 0 ? fmt::format("starts {} before", counted(-offset, "byte"))
                 : fmt::format("ends {} past the end of", counted(offset + access.size_bytes - size, "byte"));
  block.fault(Finding::out_of_bounds, access.by(lane),
              fmt::format("{} is out of bounds: it {} {}, which has {}", act, where, what, counted(size, "byte")));
}

void load(Space space, const Access& access, LaneData& data) {
  by_space(space, access, [&](Space actual, const Access& part) {
    Block& block = *part.warp.block;
    const auto copy_from = [&](const auto& place_of) {
      with_constant_size(part.size_bytes, [&]<int Size>() {
        for_each_lane(part.lanes, [&](int lane) { std::memcpy(data.of(lane), place_of(lane), Size); });
      });
    };
    if (actual == Space::shared) return block.shared().load(part, data);
    if (actual == Space::local) return copy_from([&](int lane) { return local_place(part, lane, "read"); });
    if (actual == Space::global) {
      GlobalPlaces places(part, false);
      part.warp.polls += part.is_strong ? 1 : 0;
      return copy_from([&](int lane) { return places.of(lane); });
    }
    const bool is_constant = actual == Space::constant;
    const std::span<const std::byte> bytes = is_constant ? block.grid().variables.constants() : block.grid().parameters;
    const std::string_view what = is_constant ? "constant memory" : "the kernel's parameters";
    copy_from([&](int lane) { return place_in(bytes, what, part, lane, "read"); });
  });
}

void store(Space space, const Access& access, const LaneData& data) {
  by_space(space, access, [&](Space actual, const Access& part) {
    Block& block = *part.warp.block;
    if (actual == Space::shared) return block.shared().store(part, data);
    if (actual != Space::global && actual != Space::local) refuse_write(part, "a write to a constant or a parameter");
    GlobalPlaces places(part, true);
    with_constant_size(part.size_bytes, [&]<int Size>() {
      for_each_lane(part.lanes, [&](int lane) {
        std::byte* place = actual == Space::local ? local_place(part, lane, "write") : places.of(lane);
        if (actual == Space::local || places.will_write(lane, {data.of(lane), Size})) {
          std::memcpy(place, data.of(lane), Size);
        }
      });
    });
  });
}

void update(Space space, const Access& access, Update operation, LaneData& data) {
  by_space(space, access, [&](Space actual, const Access& part) {
    if (actual == Space::shared) return update_shared(part, operation, data);
    if (actual != Space::global) refuse_write(part, "an atomic on memory that is neither global nor shared");
    update_global(part, operation, data);
  });
}

}  // namespace attnparity::ptx
