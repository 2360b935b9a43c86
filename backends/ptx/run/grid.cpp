#include "backends/ptx/run/grid.hpp"

#include <fmt/format.h>

#include <cfenv>
#include <map>
#include <mutex>
#include <utility>

#include "framework/base/core/parallel.hpp"

namespace attnparity::ptx {
namespace {

/// The caller may have told the CPU to flush subnormals, as torch.set_flush_denormal does.
class DefaultArithmetic {
 public:
  DefaultArithmetic() {
    std::fegetenv(&callers_);
    std::fesetenv(FE_DFL_ENV);
  }
  DefaultArithmetic(const DefaultArithmetic&) = delete;
  DefaultArithmetic& operator=(const DefaultArithmetic&) = delete;
  ~DefaultArithmetic() { std::fesetenv(&callers_); }

 private:
  std::fenv_t callers_{};
};

BlockOutcome run_block(const Grid& grid, std::int64_t index, const Rehearsal* rehearsal = nullptr) {
  thread_local Block block;
  const DefaultArithmetic arithmetic;
  return block.run(grid, index, rehearsal);
}

void require_valid(const Grid& grid) {
  const auto refuse = [&](const std::string& problem) {
    throw KernelFault(fmt::format("a GPU refuses to launch {}: {}", grid.program.name, problem), Finding::launch, {});
  };
  const auto& [blocks, threads, dynamic_bytes] = grid.config;
  if (!simt::has_valid_extents(grid.config)) {
    refuse(fmt::format("CUDA allows no ({}, {}, {}) blocks of ({}, {}, {}) threads", blocks.x, blocks.y, blocks.z,
                       threads.x, threads.y, threads.z));
  }
  const auto& required = grid.program.required_threads;
  if (grid.threads_per_block() > grid.program.signature.most_threads ||
      (required && *required != std::array{threads.x, threads.y, threads.z})) {
    refuse(fmt::format("it was compiled for {} {} threads, got ({}, {}, {})", required ? "exactly" : "at most",
                       grid.program.signature.most_threads, threads.x, threads.y, threads.z));
  }
  if (dynamic_bytes > most_shared_bytes || grid.shared_bytes() > most_shared_bytes) {
    refuse(fmt::format("a block may have {} bytes of shared memory, got {}", most_shared_bytes, grid.shared_bytes()));
  }
}

/// Runs the block again with other garbage, and blames the first undefined read that changes what it writes.
void require_independent(const Grid& grid, std::int64_t index, const BlockOutcome& real) {
  const std::span reads(real.undefined_reads);
  const auto digest_with = [&](std::size_t altered) -> std::optional<std::uint64_t> {
    const Rehearsal rehearsal{reads.first(altered)};
    try {
      return run_block(grid, index, &rehearsal).digest;
    } catch (const KernelFault&) {
      return std::nullopt;
    }
  };
  const auto with_all = digest_with(reads.size());
  if (with_all == real.digest) return;
  const auto with_none = digest_with(0);  // Not the real run's, if the grid has since changed what the block reads.
  if (with_all == with_none) return;
  std::size_t harmless = 0;
  for (std::size_t harmful = reads.size(); harmful - harmless > 1;) {
    const std::size_t middle = (harmless + harmful) / 2;
    (digest_with(middle) == with_none ? harmless : harmful) = middle;
  }
  const UndefinedRead& read = reads[harmless];
  throw_fault(Finding::undefined_value, grid, index, read.thread, read.site,
              fmt::format("the results depend on {}", read.what));
}

}  // namespace

void run_grid(const Grid& grid, bool is_reversed) {
  require_valid(grid);
  const Index count = grid.block_count();
  LostUpdates updates;
  std::mutex mutex;
  std::map<Index, BlockOutcome> doubtful;
  parallel_for(count, [&](Index task) {
    const Index index = is_reversed ? count - 1 - task : task;
    BlockOutcome outcome = run_block(grid, index);
    if (!outcome.rewrites.empty()) updates.add(std::exchange(outcome.rewrites, {}));
    if (outcome.undefined_reads.empty()) return;
    const std::lock_guard lock(mutex);
    doubtful[index] = std::move(outcome);
  });

  // Now global memory stands still, so two runs of a block differ by their garbage alone.
  const std::vector<std::pair<Index, BlockOutcome>> blocks(std::move_iterator(doubtful.begin()),
                                                           std::move_iterator(doubtful.end()));
  parallel_for(std::ssize(blocks),
               [&](Index task) { require_independent(grid, blocks[task].first, blocks[task].second); });
  updates.require_none(grid);
}

}  // namespace attnparity::ptx
