#include "backends/ptx/run/global_memory.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <mutex>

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

template <class Word>
std::uint64_t update_word(std::byte* place, bool is_real, Update operation, std::uint64_t b, std::uint64_t c) {
  const std::atomic_ref<Word> word(*reinterpret_cast<Word*>(place));
  Word old = word.load();
  while (is_real && !word.compare_exchange_weak(old, static_cast<Word>(operation(old, b, c)))) continue;
  return old;
}

/// Triton makes an atomic on 16 bits a loop of swaps on their word, which may stick out of the tensor. Of such a word
/// this reads, and may change, the part inside. It returns false for any other access, and for a change outside.
template <class Change>
bool update_edge(const Access& access, int lane, const Change& change) {
  const Address address = access.address[lane];
  if (access.instruction.sharing != Sharing::updating || access.size_bytes != 4 || address % 4 != 0) return false;
  Block& block = *access.warp.block;
  const Region* region = block.grid().nearest(address);
  if (region == nullptr || !region->is_writable) return false;
  const auto offset = static_cast<std::int64_t>(address - start_of(*region, address));
  const std::int64_t first = std::max<std::int64_t>(offset, 0);
  const std::int64_t count = std::min(offset + 4, std::ssize(region->bytes)) - first;
  if (count <= 0 || count == 4) return false;

  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  std::array<std::byte, 4> before{};
  const std::span inside = region->bytes.subspan(first, count);
  std::ranges::copy(inside, before.begin() + (first - offset));
  const auto after =
      std::bit_cast<decltype(before)>(static_cast<std::uint32_t>(change(std::bit_cast<std::uint32_t>(before))));
  if (after == before) return true;
  const std::span changed = std::span(after).subspan(first - offset, count);
  std::ranges::copy(changed, before.begin() + (first - offset));
  if (after == before && block.will_write(access, lane, *region, after)) std::ranges::copy(changed, inside.begin());
  return after == before;
}

}  // namespace

void load_global(const Access& access, LaneData& data) {
  GlobalPlaces places(access, false);
  const bool may_stick_out = access.instruction.sharing == Sharing::updating;
  with_constant_size(access.size_bytes, [&]<int Size>() {
    for_each_lane(access.lanes, [&](int lane) {
      if (may_stick_out && update_edge(access, lane, [&](std::uint32_t word) { return data.word[lane][0] = word; }))
        return;
      std::memcpy(data.of(lane), places.of(lane), Size);
    });
  });
  if (access.is_strong) access.warp.block->note_strong_read(access, data);
}

void store_global(const Access& access, const LaneData& data) {
  GlobalPlaces places(access, true);
  with_constant_size(access.size_bytes, [&]<int Size>() {
    for_each_lane(access.lanes, [&](int lane) {
      std::byte* place = places.of(lane);
      if (places.will_write(lane, {data.of(lane), Size})) std::memcpy(place, data.of(lane), Size);
    });
  });
  if (access.is_strong) access.warp.block->note_strong_write(access);
}

void update_global(const Access& access, Update operation, LaneData& data) {
  GlobalPlaces places(access, true);
  const auto update_one = access.size_bytes == 8   ? update_word<std::uint64_t>
                          : access.size_bytes == 4 ? update_word<std::uint32_t>
                                                   : update_word<std::uint16_t>;
  for_each_lane(access.lanes, [&](int lane) {
    const auto [b, c] = data.operands(lane);
    std::uint64_t old = 0;
    if (!update_edge(access, lane, [&](std::uint32_t word) { return operation(old = word, b, c); })) {
      std::byte* place = places.of(lane);
      old = update_one(place, places.will_write(lane, {data.of(lane), sizeof data.word[lane]}), operation, b, c);
    }
    std::memcpy(data.of(lane), &old, sizeof old);
  });
  access.warp.block->note_strong_read(access, data);
  access.warp.block->note_strong_write(access);
}

}  // namespace attnparity::ptx
