#pragma once

#include <array>
#include <boost/context/fiber.hpp>
#include <cstdint>
#include <exception>
#include <functional>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "attnparity/simt/executor.hpp"
#include "backends/simt/stacks.hpp"
#include "framework/base/core/index.hpp"

namespace attnparity::simt {

/// What all blocks of a launch share.
struct Grid {
  Launch launch;
  HostOptions options;
  const std::function<void()>& thread;
};

/// Each lane's operands for one warp instruction. They live on that lane's stack.
using LaneOperands = std::array<const void*, warp_size>;

/// A barrier or a warp instruction, where threads wait for each other.
struct Meeting {
  std::string_view name;
  /// Carries out a warp instruction for all its lanes; null for the block's barrier.
  void (*perform)(const LaneOperands& lanes) = nullptr;
  executor::Where where = {};
  std::size_t size = 0;  ///< Tells apart instances of a template that share `where`.
};

/// The cp.async copies that one thread has started and not yet waited for.
struct PendingCopies {
  struct Copy {
    void* shared;
    const void* global;
    int group;
  };
  std::vector<Copy> copies;
  int committed_groups = 0;
};

/// Runs blocks one at a time on one thread of the host, with a fiber for each CUDA thread. A warp runs alone from one
/// barrier to the next, so it is as far ahead of or behind the others as a GPU would ever let it be.
class BlockRunner {
 public:
  /// The runner whose block is running on this thread.
  static BlockRunner& current() { return *current_; }

  /// Throws BackendCrash if the block breaks a rule.
  void run(const Grid& grid, Index block);

  /// Suspends the running CUDA thread until its meeting is over.
  void meet(const Meeting& meeting, const void* operands = nullptr);
  /// Throws BackendCrash, naming the block.
  [[noreturn]] static void fail(std::string_view what);

  const HostOptions& options() const { return grid_->options; }
  std::span<std::byte> shared_memory() { return {shared_.data(), grid_->launch.shared_bytes}; }
  PendingCopies& pending_copies() { return running_->pending; }

 private:
  using Fiber = boost::context::fiber;

  struct Thread {
    Fiber fiber;
    executor::Position position{};
    const Meeting* meeting = nullptr;  ///< Null once it has returned.
    PendingCopies pending;
  };

  void start_threads();
  Fiber run_thread(Fiber&& previous);
  void run_warps(Index block);
  void run_to_barrier(std::span<Thread> warp);
  Fiber& enter(Thread& thread);
  Fiber& successor();
  void switch_fiber(Fiber& self, Fiber& next);
  const Meeting* common_meeting(std::span<const Thread> threads, std::size_t step) const;

  static inline thread_local constinit BlockRunner* current_ = nullptr;

  const Grid* grid_ = nullptr;
  std::optional<Stacks> stacks_;
  std::vector<Thread> threads_;
  std::vector<std::byte> shared_;
  std::span<Thread> warp_;
  Thread* running_ = nullptr;
  LaneOperands operands_{};
  Fiber scheduler_;
  Fiber* suspended_ = nullptr;  ///< Where the fiber that gains control stores the one that gave it up.
  std::exception_ptr failure_;
};

/// "flash.cu:42".
std::string describe(const executor::Where& where);

}  // namespace attnparity::simt
