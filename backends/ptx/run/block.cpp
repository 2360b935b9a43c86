#include "backends/ptx/run/block.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "backends/ptx/run/order.hpp"
#include "backends/unwritten_fill.hpp"
#include "framework/base/core/interruption.hpp"

namespace attnparity::ptx {
namespace {

/// NaN in every floating-point type, which any sum or product keeps; and a large number, which a maximum keeps.
constexpr std::byte usual_garbage = unwritten_fill;
constexpr std::byte altered_garbage{0x58};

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
  throw KernelFault(fmt::format("{}: {} (kernel {}, block {}, thread {}{})", source.place_of(site), problem,
                                grid.program.signature.name, position(block, grid.config.blocks),
                                position(thread, grid.config.threads), source.callers_of(site)),
                    finding, source.line_of(site));
}

void Block::fault(Finding finding, const Actor& actor, std::string_view problem) const {
  throw_fault(finding, *grid_, index_, actor.warp.thread(actor.lane), actor.instruction.site, problem);
}

void Block::start(const Grid& grid, std::int64_t index, const Rehearsal* rehearsal) {
  grid_ = &grid;
  index_ = index;
  rehearsal_ = rehearsal;
  const std::int64_t threads = grid_->threads_per_block();
  const std::size_t count = grid_->warps_per_block();
  const std::size_t rows = program().row_count;
  const std::size_t local_bytes = program().signature.local_bytes * warp_size;
  Row undefined_row;
  std::ranges::fill(undefined_row.lane, UINT32_MAX);
  registers_.assign(count * rows, undefined_row);
  local_memory_.assign(count * local_bytes, usual_garbage);
  warps_.assign(count, Warp{});
  for (std::size_t number = 0; number < count; ++number) {
    Warp& warp = warps_[number];
    warp.registers = registers_.data() + number * rows;
    warp.block = this;
    warp.index = static_cast<int>(number);
    warp.local_memory = std::span(local_memory_).subspan(number * local_bytes, local_bytes);
    warp.alive = all_lanes >> std::max<std::int64_t>(0, (warp.index + 1) * warp_size - threads);
    for (const auto& [row, bits] : program().constants) std::ranges::fill(warp.registers[row].lane, bits);
  }
  shared_.reset(grid_->shared_bytes());
  barriers_ = {};
  regions_read_.clear();
  global_signallers_ = 0;
  executed_ = 0;
  outcome_ = {};
  if (rehearsal_ != nullptr) outcome_.signals = rehearsal_->signals;
}

std::optional<BlockOutcome> Block::advance(std::size_t resident) {
  // A pass of a loop that waits takes about as long as this many instructions, and each resident block may make one.
  constexpr std::uint64_t cost_of_waiting = 64;
  const Order order(std::ssize(warps_), rehearsal_ != nullptr ? rehearsal_->warp_order : grid_->number);
  while (living_warps() != 0) {
    throw_if_interrupted();
    if (std::ranges::none_of(warps_, &Warp::can_run)) report_deadlock();
    bool waits_for_blocks = false;
    for (Index turn = 0; turn < std::ssize(warps_); ++turn) {
      Warp& warp = warps_[order(turn)];
      if (!warp.can_run()) continue;
      const std::uint64_t before = warp.executed;
      has_polled_global_ = false;
      warp.take_turn();
      executed_ += warp.executed - before + (warp.end_of_turn == 0 ? cost_of_waiting * resident : 0);
      waits_for_blocks |= warp.end_of_turn == 0 && has_polled_global_;
      for (int id = 0; id < barrier_count && warp.alive == 0; ++id) release_if_complete(id);
    }
    if (waits_for_blocks) return std::nullopt;
  }
  return std::move(outcome_);
}

WarpMask Block::living_warps() const {
  WarpMask living = 0;
  for (const Warp& warp : warps_) living |= warp.alive != 0 ? 1U << warp.index : 0;
  return living;
}

void Block::note_strong_write(const Access& access) {
  if (!program().may_wait) return;
  global_signallers_ |= 1U << access.warp.index;
  shared_.clocks.signal(access.warp.index);
}

void Block::note_strong_read(const Access& access, LaneData& data) {
  if (access.instruction.sharing != Sharing::signal) return;
  has_polled_global_ = true;
  shared_.clocks.receive(access.warp.index, global_signallers_);
  if (rehearsal_ != nullptr) return outcome_.signals.replay(access, data);
  outcome_.signals.record(access, data);
}

void Block::note_read(const Region& region) {
  if (region.is_writable && std::ranges::count(regions_read_, &region) == 0) regions_read_.push_back(&region);
}

bool Block::will_write(const Access& access, int lane, const Region& region, std::span<const std::byte> bytes) {
  std::array<std::uint64_t, 2> words{};
  with_constant_size(static_cast<int>(bytes.size()),
                     [&]<int Size>() { std::memcpy(words.data(), bytes.data(), Size); });
  const std::uint64_t digest = scramble(scramble(scramble(access.address[lane]) + words[0]) + words[1]);
  outcome_.digest += digest;
  // Blocks that wait for each other may be taking turns.
  if (!access.is_strong && !program().may_wait && std::ranges::count(regions_read_, &region) > 0 &&
      outcome_.rewrites.size() < LostUpdates::most_rewrites) {
    outcome_.rewrites.push_back({access.address[lane], digest, index_, shared_.clocks.now(), access.instruction.site,
                                 access.warp.thread(lane)});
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
    reads.push_back({actor.instruction.site, actor.warp.thread(actor.lane), what});
  return usual_garbage;
}

}  // namespace attnparity::ptx
