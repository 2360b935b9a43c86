#include "backends/ptx/run/spaces.hpp"

#include <fmt/format.h>

#include <cstring>

#include "backends/ptx/run/block.hpp"
#include "backends/ptx/run/global_memory.hpp"
#include "framework/base/core/words.hpp"

namespace attnparity::ptx {
namespace {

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

void update_shared(Access access, Update operation, LaneData& data) {
  SharedMemory& shared = access.warp.block->shared();
  LaneData updated;
  for_each_lane(access.lanes, [&](int lane) {
    const auto [b, c] = data.operands(lane);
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
  if (offset / 1024 == reserved_shared_offset / 1024 && what == shared_memory_name) {
    throw Unsupported("the emulated sm_80 lacks cooperative groups' tiles of over 32 threads");
  }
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
  access.warp.has_polled |= access.instruction.sharing == Sharing::signal;
  by_space(space, access, [&](Space actual, const Access& part) {
    Block& block = *part.warp.block;
    const auto copy_from = [&](const auto& place_of) {
      with_constant_size(part.size_bytes, [&]<int Size>() {
        for_each_lane(part.lanes, [&](int lane) { std::memcpy(data.of(lane), place_of(lane), Size); });
      });
    };
    if (actual == Space::shared) return block.shared().load(part, data);
    if (actual == Space::local) return copy_from([&](int lane) { return local_place(part, lane, "read"); });
    if (actual == Space::global) return load_global(part, data);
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
    if (actual == Space::global) return store_global(part, data);
    if (actual != Space::local) refuse_write(part, "a write to a constant or a parameter");
    for_each_lane(part.lanes,
                  [&](int lane) { std::memcpy(local_place(part, lane, "write"), data.of(lane), part.size_bytes); });
  });
}

void update(Space space, const Access& access, Update operation, LaneData& data) {
  access.warp.has_polled |= access.instruction.sharing == Sharing::signal;
  by_space(space, access, [&](Space actual, const Access& part) {
    if (actual == Space::shared) return update_shared(part, operation, data);
    if (actual != Space::global) refuse_write(part, "an atomic on memory that is neither global nor shared");
    update_global(part, operation, data);
  });
}

}  // namespace attnparity::ptx
