// cp.async. The bytes move at once, but count as undefined until the thread has waited for them.

#include <fmt/format.h>

#include <optional>
#include <utility>

#include "backends/ptx/instructions/accesses.hpp"
#include "backends/ptx/instructions/integers.hpp"
#include "backends/ptx/instructions/mbarriers.hpp"
#include "backends/ptx/instructions/table.hpp"
#include "backends/ptx/run/block.hpp"

namespace attnparity::ptx {
namespace {

constexpr std::size_t most_pending_copies = 1 << 16;

/// A lane that is given fewer bytes than the copy's size reads only those, and zeros fill the rest.
void read_source(Access source, const Row& given_bytes, LaneData& data) {
  const auto size = static_cast<u32>(source.size_bytes);
  LaneMask partial = 0;
  LaneMask whole = 0;
  for_each_lane(source.lanes, [&](int lane) {
    if (given_bytes.lane[lane] != 0) (given_bytes.lane[lane] == size ? whole : partial) |= 1U << lane;
  });
  source.lanes = whole;
  load(Space::global, source, data);
  source.size_bytes = 1;
  for_each_lane(partial, [&](int lane) {
    const u32 count = given_bytes.lane[lane];
    if (count > size || source.address[lane] % size != 0) {
      source.warp.block->fault(count > size ? Finding::out_of_bounds : Finding::misaligned, source.by(lane),
                               fmt::format("a cp.async of {} bytes is {}", size,
                                           count > size ? fmt::format("given {} to read", count) : "misaligned"));
    }
    source.lanes = 1U << lane;
    LaneData byte;
    for (u32 i = 0; i < count; ++i, ++source.address[lane]) {
      load(Space::global, source, byte);
      data.of(lane)[i] = *byte.of(lane);
    }
  });
}

/// Its inputs are the target, the source, and the bytes to read.
void start_copy(const Instruction& instruction, Warp& warp) {
  const Access target = access_of(instruction, warp);
  Access source = target;
  add_addresses(warp.input(instruction, 2), warp.input(instruction, 3), 0, source);
  LaneData data{};
  read_source(source, warp.input(instruction, 4), data);
  PendingCopies::Copy copy{
      {}, warp.copies.committed, warp.block->shared().start_copy(target, data), target.size_bytes, instruction.site};
  for (int lane = 0; lane < warp_size; ++lane) copy.offset[lane] = static_cast<u32>(target.address[lane]);
  if (copy.lanes != 0) warp.copies.copies.push_back(copy);
  if (warp.copies.copies.size() > most_pending_copies) {
    warp.block->fault(Finding::endless_loop, target.by(warp.first_active()),
                      fmt::format("a warp has started {} cp.async, and waited for none", most_pending_copies));
  }
}

void commit_copies(const Instruction& /*instruction*/, Warp& warp) {
  for_each_lane(warp.active, [&](int lane) { ++warp.copies.committed[lane]; });
}

/// Those for which is_done(lane, group) holds.
template <class IsDone>
void finish_copies(Warp& warp, bool is_for_all, const IsDone& is_done) {
  for (PendingCopies::Copy& copy : warp.copies.copies) {
    LaneMask done = 0;
    for (int lane = 0; lane < warp_size; ++lane) done |= is_done(lane, copy.group[lane]) ? 1U << lane : 0;
    warp.block->shared().finish_copy(warp, copy, done & copy.lanes, is_for_all);
    copy.lanes &= ~done;
  }
  std::erase_if(warp.copies.copies, [](const PendingCopies::Copy& copy) { return copy.lanes == 0; });
}

/// Its constant is how many of the latest groups may stay pending.
void wait_for_copies(const Instruction& instruction, Warp& warp) {
  finish_copies(warp, /*is_for_all=*/false, [&](int lane, u32 group) {
    return has_lane(warp.active, lane) && warp.copies.committed[lane] - group > instruction.constant;
  });
}

void track_copies(const Instruction& instruction, Warp& warp) {
  const Access mbarrier = access_of(instruction, warp);
  for_each_lane(warp.active, [&](int lane) {
    warp.copies.tracked[static_cast<u32>(mbarrier.address[lane])][lane] = ++warp.copies.committed[lane];
  });
}

void decode_copy(Form& form) {
  Builder& builder = form.builder;
  form.need_one_of({"shared", "shared::cta"});
  form.need("global");
  const std::size_t operands = form.operand_count() - (take_cache_hints(form) ? 1 : 0);
  const u64 size = form.integer(2);
  if (size != 4 && size != 8 && size != 16) form.reject("cp.async copies 4, 8 or 16 bytes");
  Value given = form.constant(size);
  if (operands > 3) given = form.read(3, b32);
  if (operands > 3 && form.is_predicate(form.operand(3))) {
    given =
        form.compute(lanewise<[](u32 ignores, u32 bytes) { return bytes & ~ignores; }>, {given, form.constant(size)});
  }
  if (operands < form.operand_count()) form.read(std::min<std::size_t>(operands, 4), b64);
  const Reference source = form.reference(1, Space::global);
  const Value from = source.offset == 0 ? source.base : sum(builder, source.base, form.constant(source.offset));
  Emission emission = accessing(start_copy, form.reference(0, Space::shared), static_cast<int>(size));
  emission.inputs.insert(emission.inputs.end(), {from.low, from.high, given.low});
  builder.emit(emission);
}

/// The arrival is made at once, but the bytes stay undefined until some thread's wait on the mbarrier is over.
void arrive_after_copies(Form& form) {
  form.need("arrive");
  arrive_at_mbarrier(form, 0, form.constant(form.take("noinc") ? 1 : 0), false);
  form.builder.emit(accessing(track_copies, form.reference(0, Space::shared), 8));
}

void copy_async(Form& form) {
  form.need("async");
  if (form.take("mbarrier")) return arrive_after_copies(form);
  const std::string_view step = form.take_one_of({"commit_group", "wait_group", "wait_all"});
  if (step.empty()) return decode_copy(form);
  if (step != "wait_group") form.builder.emit({.run = commit_copies});
  if (step == "commit_group") return;
  form.builder.emit({.run = wait_for_copies, .constant = step == "wait_all" ? 0 : static_cast<u32>(form.integer(0))});
}

}  // namespace

void finish_tracked_copies(const Instruction& instruction, Warp& warp) {
  const Access mbarrier = access_of(instruction, warp);
  std::optional<u32> latest;
  for_each_lane(warp.active & lanes_where(warp.input(instruction, 2)), [&](int waiter) {
    const auto offset = static_cast<u32>(mbarrier.address[waiter]);
    if (std::exchange(latest, offset) == offset) return;
    for (Warp& copier : warp.block->warps()) {
      const auto tracked = copier.copies.tracked.find(offset);
      if (tracked == copier.copies.tracked.end()) continue;
      finish_copies(copier, /*is_for_all=*/true, [&](int lane, u32 group) { return group < tracked->second[lane]; });
    }
  });
}

Family copy_instructions() { return {{"cp", copy_async}}; }

}  // namespace attnparity::ptx
