#include "backends/ptx/run/block.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "framework/base/core/interruption.hpp"
#include "framework/base/core/words.hpp"

namespace attnparity::ptx {
namespace {

/// NaN in every floating-point type, which any sum or product keeps; and a large number, which a maximum keeps.
constexpr std::byte usual_garbage{0xFF};
constexpr std::byte altered_garbage{0x58};

int thread_of(const Actor& actor) { return actor.warp.index * warp_size + actor.lane; }

std::string position(std::int64_t index, const simt::Extent& extent) {
  if (extent.y * extent.z == 1) return std::to_string(index);
  return fmt::format("({})", fmt::join(coordinates(index, extent), ", "));
}

std::uint64_t scramble(std::uint64_t x) {
  x *= 0x9E3779B97F4A7C15;
  return x ^ x >> 29;
}

}  // namespace

void throw_fault(Finding finding, const Grid& grid, std::int64_t block, int thread, Site site,
                 std::string_view problem) {
  const SourceMap& source = grid.program.source;
  throw KernelFault(
      fmt::format("{}: {} (kernel {}, block {}, thread {}{})", source.place_of(site), problem, grid.program.name,
                  position(block, grid.config.blocks), position(thread, grid.config.threads), source.callers_of(site)),
      finding, source.line_of(site));
}

void Block::fault(Finding finding, const Actor& actor, std::string_view problem) const {
  throw_fault(finding, *grid_, index_, thread_of(actor), actor.instruction.site, problem);
}

void Block::report_endless_loop(const Actor& actor) const {
  constexpr std::uint64_t longest_polling_loop = 64;
  const bool is_last = index_ + 1 == grid_->block_count();
  if (!is_last && actor.warp.polls * longest_polling_loop > actor.warp.executed) {
    throw Unsupported(
        fmt::format("{}: the kernel {} waits for another block, and the emulated sm_80 runs only a few at a time",
                    program().source.place_of(actor.instruction.site), program().name));
  }
  fault(Finding::endless_loop, actor,
        fmt::format("a loop has not ended after {} instructions of one warp",
                    with_commas(static_cast<Index>(options().most_instructions))));
}

void Block::start() {
  const std::int64_t threads = grid_->threads_per_block();
  const auto count = static_cast<std::size_t>((threads + warp_size - 1) / warp_size);
  const std::size_t rows = program().row_count;
  const std::size_t local_bytes = program().signature.local_bytes * warp_size;
  registers_.assign(count * rows, Row{});
  local_memory_.assign(count * local_bytes, usual_garbage);
  warps_.assign(count, Warp{});
  for (std::size_t index = 0; index < count; ++index) {
    Warp& warp = warps_[index];
    warp.registers = registers_.data() + index * rows;
    warp.block = this;
    warp.index = static_cast<int>(index);
    warp.local_memory = std::span(local_memory_).subspan(index * local_bytes, local_bytes);
    warp.alive = all_lanes >> std::max<std::int64_t>(0, (warp.index + 1) * warp_size - threads);
    for (const auto& [row, bits] : program().constants) std::ranges::fill(warp.registers[row].lane, bits);
  }
  shared_.reset(grid_->shared_bytes());
  barriers_ = {};
  regions_read_.clear();
  outcome_ = {};
}

BlockOutcome Block::run(const Grid& grid, std::int64_t index, const Rehearsal* rehearsal) {
  grid_ = &grid;
  index_ = index;
  rehearsal_ = rehearsal;
  start();
  while (living_warps() != 0) {
    throw_if_interrupted();
    if (std::ranges::none_of(warps_, &Warp::can_run)) report_deadlock();
    for (Warp& warp : warps_) {
      if (!warp.can_run()) continue;
      warp.take_turn();
      for (int id = 0; id < barrier_count && warp.alive == 0; ++id) release_if_complete(id);
    }
  }
  return std::move(outcome_);
}

WarpMask Block::living_warps() const {
  WarpMask living = 0;
  for (const Warp& warp : warps_) living |= warp.alive != 0 ? 1U << warp.index : 0;
  return living;
}

void Block::arrive(Warp& warp, const Instruction& instruction, const Arrival& arrival) {
  const Actor actor{warp, instruction, warp.first_active()};
  if (arrival.barrier >= barrier_count || arrival.threads % warp_size != 0) {
    fault(Finding::barrier, actor,
          fmt::format("a barrier needs a number below {} and a count of whole warps, got {} and {}", barrier_count,
                      arrival.barrier, arrival.threads));
  }
  Barrier& barrier = barriers_[arrival.barrier];
  barrier.arrived |= 1U << warp.index;
  barrier.threads = arrival.threads;
  barrier.votes += arrival.votes;
  const auto id = static_cast<int>(arrival.barrier);
  if (arrival.waits) warp.waits_at = id;
  release_if_complete(id);
}

/// As on a GPU, a barrier does not wait for warps that have ended.
void Block::release_if_complete(int id) {
  const Barrier barrier = barriers_[id];
  if (barrier.arrived == 0) return;
  const WarpMask ended = ~living_warps();
  const bool has_all = (barrier.arrived | ended) == every_warp;
  const auto arrived_threads = static_cast<std::uint32_t>(std::popcount(barrier.arrived) * warp_size);
  const bool is_of_block = barrier.threads == 0 || barrier.threads == warps_.size() * warp_size;
  if (is_of_block ? !has_all : arrived_threads < barrier.threads) return;
  WarpMask released = 0;
  for (Warp& warp : warps_) {
    if (warp.waits_at != id) continue;
    warp.waits_at = Warp::no_barrier;
    warp.barrier_votes = barrier.votes;
    released |= 1U << warp.index;
  }
  shared_.order(is_of_block ? every_warp : barrier.arrived, released | ended);
  barriers_[id] = {};
}

void Block::report_deadlock() const {
  const std::vector<Instruction>& code = program().code;
  const auto place = [&](const Warp& warp, int lane) { return program().source.place_of(code[warp.next[lane]].site); };
  for (const Warp& warp : warps_) {
    if (warp.stalled == 0) continue;
    const int lane = std::countr_zero(warp.stalled);
    const Instruction& instruction = code[warp.next[lane]];
    LaneMask elsewhere = 0;
    for_each_lane(warp.alive, [&](int other) { elsewhere |= warp.next[other] != warp.next[lane] ? 1U << other : 0; });
    const int other = std::countr_zero(elsewhere) % warp_size;
    if (instruction.flow == Flow::collective && code[warp.next[other]].flow == Flow::collective &&
        code[warp.next[other]].run == instruction.run) {
      throw Unsupported(fmt::format("the emulated sm_80 cannot join lanes that wait at two instructions: {} and {}",
                                    place(warp, lane), place(warp, other)));
    }
    fault(Finding::barrier, {warp, instruction, lane},
          fmt::format("a barrier or warp instruction cannot complete: lane {} of the warp never comes, and waits at {}",
                      other, place(warp, other)));
  }
  const Warp& warp = *std::ranges::find_if(warps_, [](const Warp& each) { return each.alive != 0; });
  const Barrier& barrier = barriers_[warp.waits_at];
  const int lane = std::countr_zero(warp.alive);
  fault(Finding::barrier, {warp, code[warp.next[lane] - 1], lane},
        fmt::format("barrier {} cannot complete: {} of its {} threads have come, and no other can", warp.waits_at,
                    std::popcount(barrier.arrived) * warp_size,
                    barrier.threads == 0 ? grid_->threads_per_block() : barrier.threads));
}

void Block::note_read(const Region& region) {
  if (region.is_writable && std::ranges::count(regions_read_, &region) == 0) regions_read_.push_back(&region);
}

bool Block::will_write(const Access& access, int lane, const Region& region, std::span<const std::byte> bytes) {
  std::array<std::uint64_t, 2> words{};
  std::memcpy(words.data(), bytes.data(), bytes.size());
  const std::uint64_t digest = scramble(scramble(scramble(access.address[lane]) + words[0]) + words[1]);
  outcome_.digest += digest;
  // Blocks that wait for each other may be taking turns.
  if (!access.is_strong && !program().interplay.may_wait && std::ranges::count(regions_read_, &region) > 0 &&
      outcome_.rewrites.size() < LostUpdates::most_rewrites) {
    outcome_.rewrites.push_back(
        {access.address[lane], digest, index_, access.instruction.site, thread_of(access.by(lane))});
  }
  return rehearsal_ == nullptr;
}

std::byte Block::undefined(const Actor& actor, const char* what) {
  const auto is_this = [&](const UndefinedRead& read) {
    return read.site == actor.instruction.site && read.what == what;
  };
  if (rehearsal_ != nullptr) return std::ranges::any_of(rehearsal_->altered, is_this) ? altered_garbage : usual_garbage;
  std::vector<UndefinedRead>& reads = outcome_.undefined_reads;
  if (std::none_of(reads.rbegin(), reads.rend(), is_this))
    reads.push_back({actor.instruction.site, thread_of(actor), what});
  return usual_garbage;
}

}  // namespace attnparity::ptx
