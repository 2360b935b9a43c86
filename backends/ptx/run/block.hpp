#pragma once

#include <array>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "backends/ptx/run/lost_updates.hpp"
#include "backends/ptx/run/shared_memory.hpp"
#include "backends/ptx/run/signal_log.hpp"
#include "backends/ptx/variables.hpp"

namespace attnparity::ptx {

/// What the blocks of one launch share.
struct Grid {
  const Program& program;
  const Variables& variables;
  const Memory& memory;
  simt::Launch config;
  std::span<const std::byte> parameters;
  Options options;
  std::uint64_t number = 0;  ///< Among the kernel's launches. It chooses the order of the blocks and of the warps.

  const Region* nearest(Address address) const {
    return address >> slot_bits >= first_region_slot ? memory.nearest(address) : variables.nearest(address);
  }
  std::int64_t block_count() const { return config.blocks.x * config.blocks.y * config.blocks.z; }
  std::int64_t threads_per_block() const { return config.threads.x * config.threads.y * config.threads.z; }
  std::size_t warps_per_block() const { return (threads_per_block() + warp_size - 1) / warp_size; }
  std::size_t shared_bytes() const {
    return config.shared_bytes == 0 ? program.signature.static_shared_bytes
                                    : program.dynamic_shared_offset_bytes + config.shared_bytes;
  }
};

inline std::array<std::int64_t, 3> coordinates(std::int64_t index, const simt::Extent& extent) {
  return {index % extent.x, index / extent.x % extent.y, index / extent.x / extent.y};
}

/// An instruction that read a value which no GPU defines. Honest kernels do, and then mask it.
struct UndefinedRead {
  Site site;
  int thread;  ///< The first that did.
  const char* what;
};

/// A run that changes no global memory, to learn what a block's results depend on.
struct Rehearsal {
  std::span<const UndefinedRead> altered;  ///< These get another value than in the real run.
  const SignalLog& signals;
  std::uint64_t warp_order;
};

struct BlockOutcome {
  std::uint64_t digest = 0;  ///< Of all its writes to global memory, in any order.
  std::vector<UndefinedRead> undefined_reads;
  std::vector<Rewrite> rewrites;
  SignalLog signals;
};

/// Runs one block at a time, and keeps its memory from one to the next.
class Block {
 public:
  static constexpr int barrier_count = 16;

  void start(const Grid& grid, std::int64_t index, const Rehearsal* rehearsal = nullptr);
  /// Runs until the block ends, and then gives its outcome; or until it seems to wait for one of `resident` blocks
  /// that have started. Throws KernelFault.
  std::optional<BlockOutcome> advance(std::size_t resident = 1);

  const Grid& grid() const { return *grid_; }
  const Program& program() const { return grid_->program; }
  const Options& options() const { return grid_->options; }
  std::int64_t index() const { return index_; }
  std::span<Warp> warps() { return warps_; }
  SharedMemory& shared() { return shared_; }

  /// After each access to global memory that is strong. A rehearsal reads the signals that the real run did.
  void note_strong_write(const Access& access);
  void note_strong_read(const Access& access, LaneData& data);
  void note_read(const Region& region);
  /// Takes note of a lane's write to global memory, and says whether to make it.
  bool will_write(const Access& access, int lane, const Region& region, std::span<const std::byte> bytes);
  /// Each byte of a value that no GPU defines. `what` ends "the results depend on ...", and is a literal.
  std::byte undefined(const Actor& actor, const char* what);

  struct Arrival {
    std::uint32_t barrier;
    std::uint32_t threads;  ///< 0 for all.
    bool waits;
    std::uint32_t votes = 0;
  };
  void arrive(Warp& warp, const Instruction& instruction, const Arrival& arrival);

  [[noreturn]] void fault(Finding finding, const Actor& actor, std::string_view problem) const;
  /// At the end of each pass of a loop. Throws KernelFault if the block has run too long.
  void require_progress(const Actor& actor) const {
    if (executed_ > options().most_instructions) [[unlikely]] {
      report_endless_loop(actor);
    }
  }

 private:
  struct Barrier {
    WarpMask arrived = 0;
    std::uint32_t threads = 0;
    std::uint32_t votes = 0;
    Clock of_leavers;  ///< Of the warps that arrived and did not wait.
  };

  [[noreturn]] void report_endless_loop(const Actor& actor) const;
  WarpMask living_warps() const;
  void release_if_complete(int id);
  [[noreturn]] void report_deadlock() const;

  const Grid* grid_ = nullptr;
  const Rehearsal* rehearsal_ = nullptr;
  std::int64_t index_ = 0;
  BlockOutcome outcome_;
  std::uint64_t executed_ = 0;  ///< Instructions, of all its warps.
  std::vector<const Region*> regions_read_;
  bool has_polled_global_ = false;
  WarpMask global_signallers_ = 0;
  std::vector<Warp> warps_;
  std::vector<Row> registers_;
  std::vector<std::byte> local_memory_;
  SharedMemory shared_;
  std::array<Barrier, barrier_count> barriers_;
};

/// Throws it, with the source line, the kernel, the block and the thread.
[[noreturn]] void throw_fault(Finding finding, const Grid& grid, std::int64_t block, int thread, Site site,
                              std::string_view problem);

}  // namespace attnparity::ptx
