#include "backends/simt/block.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <utility>

#include "backends/unwritten_fill.hpp"
#include "framework/base/core/interruption.hpp"
#include "framework/base/core/random.hpp"
#include "framework/call/backend/backend.hpp"

namespace attnparity::simt {
namespace {

/// Bytes past the block's shared memory, which a store that overruns it would change.
constexpr std::size_t shared_guard_bytes = 1024;
static_assert(__STDCPP_DEFAULT_NEW_ALIGNMENT__ >= 16, "shared memory must be aligned to 16 bytes");

executor::Position position_in(const Extent& extent, Index linear) {
  return {static_cast<unsigned>(linear % extent.x), static_cast<unsigned>(linear / extent.x % extent.y),
          static_cast<unsigned>(linear / extent.x / extent.y)};
}

executor::Position size_of(const Extent& extent) {
  return {static_cast<unsigned>(extent.x), static_cast<unsigned>(extent.y), static_cast<unsigned>(extent.z)};
}

bool same_meeting(const Meeting* a, const Meeting* b) {
  if (a == nullptr || b == nullptr) return a == b;
  return a->perform == b->perform && a->where.line() == b->where.line() && a->size == b->size;
}

std::string describe_state(const Meeting* meeting) {
  return meeting == nullptr ? "has returned" : fmt::format("waits at {} ({})", meeting->name, describe(meeting->where));
}

}  // namespace

std::string describe(const executor::Where& where) {
  const std::string_view path = where.file_name();
  return fmt::format("{}:{}", path.substr(path.find_last_of('/') + 1), where.line());
}

void BlockRunner::fail(std::string_view what) {
  const executor::Position& block = executor::blockIdx;
  throw BackendCrash(fmt::format("in block ({}, {}, {}), {}", block.x, block.y, block.z, what));
}

void BlockRunner::run(const Grid& grid, Index block) {
  current_ = this;
  grid_ = &grid;
  executor::gridDim = size_of(grid.launch.blocks);
  executor::blockDim = size_of(grid.launch.threads);
  executor::blockIdx = position_in(grid.launch.blocks, block);
  shared_.assign(grid.launch.shared_bytes + shared_guard_bytes, unwritten_fill);
  try {
    start_threads();
    run_warps(block);
  } catch (...) {
    threads_.clear();  // Unwinds the fibers that still wait.
    throw;
  }
  const auto guard = std::span(shared_).last(shared_guard_bytes);
  if (std::ranges::count(guard, unwritten_fill) != std::ssize(guard)) {
    fail(fmt::format("a thread wrote past the {} bytes of shared memory", grid.launch.shared_bytes));
  }
}

void BlockRunner::start_threads() {
  const Extent& extent = grid_->launch.threads;
  threads_.resize(extent.x * extent.y * extent.z);
  if (!stacks_ || stacks_->size() < threads_.size()) stacks_.emplace(threads_.size());
  for (Index i = 0; i < std::ssize(threads_); ++i) {
    Thread& thread = threads_[i];
    thread.position = position_in(extent, i);
    thread.pending.copies.clear();
    thread.pending.committed_groups = 0;
    thread.fiber =
        Fiber(std::allocator_arg, (*stacks_)[i], [this](Fiber&& previous) { return run_thread(std::move(previous)); });
  }
}

BlockRunner::Fiber BlockRunner::run_thread(Fiber&& previous) {
  *suspended_ = std::move(previous);
  try {
    grid_->thread();
  } catch (const std::exception&) {  // Not (...): Boost unwinds a fiber with an exception of its own.
    failure_ = std::current_exception();
  }
  running_->meeting = nullptr;
  suspended_ = &running_->fiber;
  return std::move(failure_ ? scheduler_ : successor());
}

void BlockRunner::run_warps(Index block) {
  const std::span<Thread> threads = threads_;
  const Random random = Random(options().seed).stream(block);
  Index draws = 0;
  std::vector<Index> order(ceil_div(std::ssize(threads), warp_size));
  std::iota(order.begin(), order.end(), 0);
  do {
    throw_if_interrupted();
    for (Index i = std::ssize(order) - 1; i > 0; --i) std::swap(order[i], order[random.below(draws++, i + 1)]);
    for (const Index warp : order) {
      const Index first = warp * warp_size;
      run_to_barrier(threads.subspan(first, std::min<Index>(warp_size, std::ssize(threads) - first)));
    }
  } while (common_meeting(threads, warp_size) != nullptr);
}

void BlockRunner::run_to_barrier(std::span<Thread> warp) {
  warp_ = warp;
  while (true) {
    switch_fiber(scheduler_, enter(warp.front()));
    if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
    const Meeting* meeting = common_meeting(warp, 1);
    if (meeting == nullptr || meeting->perform == nullptr) return;
    if (warp.size() < warp_size) {
      fail(fmt::format("a warp of only {} threads {}", warp.size(), describe_state(meeting)));
    }
    meeting->perform(operands_);
  }
}

/// The meeting at which every step-th of `threads` waits, or null if they have all returned.
const Meeting* BlockRunner::common_meeting(std::span<const Thread> threads, std::size_t step) const {
  const Meeting* meeting = threads.front().meeting;
  for (std::size_t i = step; i < threads.size(); i += step) {
    if (same_meeting(meeting, threads[i].meeting)) continue;
    const std::size_t first = threads.data() - threads_.data();
    fail(fmt::format("threads diverge: thread {} {}, but thread {} {}", first, describe_state(meeting), first + i,
                     describe_state(threads[i].meeting)));
  }
  return meeting;
}

void BlockRunner::meet(const Meeting& meeting, const void* operands) {
  Thread& self = *running_;
  self.meeting = &meeting;
  operands_[&self - warp_.data()] = operands;
  switch_fiber(self.fiber, successor());
}

BlockRunner::Fiber& BlockRunner::enter(Thread& thread) {
  running_ = &thread;
  executor::threadIdx = thread.position;
  return thread.fiber;
}

/// Each lane hands over to the next directly, which halves the switches.
BlockRunner::Fiber& BlockRunner::successor() { return running_ == &warp_.back() ? scheduler_ : enter(running_[1]); }

void BlockRunner::switch_fiber(Fiber& self, Fiber& next) {
  suspended_ = &self;
  Fiber previous = std::move(next).resume();
  *suspended_ = std::move(previous);
}

}  // namespace attnparity::simt
