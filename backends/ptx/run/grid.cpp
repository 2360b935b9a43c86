#include "backends/ptx/run/grid.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cfenv>
#include <functional>
#include <list>
#include <map>
#include <mutex>
#include <utility>

#include "backends/ptx/run/order.hpp"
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
  block.start(grid, index, rehearsal);
  for (;;) {
    if (std::optional<BlockOutcome> outcome = block.advance()) return std::move(*outcome);
  }
}

using Finish = std::function<void(Index block, BlockOutcome outcome)>;

/// A GPU may run these in any order, so theirs changes from launch to launch. The fault is still the first block's.
void run_independent_blocks(const Grid& grid, const Finish& finish) {
  const Index count = grid.block_count();
  const Order order(count, grid.number);
  try {
    parallel_for(count, [&](Index task) { finish(order(task), run_block(grid, order(task))); });
  } catch (const KernelFault& fault) {
    if (fault.finding() == Finding::endless_loop) throw;
    const SignalLog none;
    const Rehearsal rehearsal{{}, none, Order::ascending};  // Some blocks have made their writes already.
    parallel_for(count, [&](Index index) { run_block(grid, index, &rehearsal); });
    throw;
  }
}

/// How many of its blocks an A100 holds at once, if registers are no limit; or fewer, to stay within 4 GiB.
std::size_t most_resident(const Grid& grid) {
  const std::size_t warps = grid.warps_per_block();
  const std::size_t warp_bytes = grid.program.row_count * sizeof(Row) + grid.program.signature.local_bytes * warp_size;
  const std::size_t on_one = a100::resident_blocks(grid.threads_per_block(), grid.shared_bytes());
  return std::min(a100::multiprocessors * on_one, (std::size_t{4} << 30) / (warps * warp_bytes + 1));
}

/// Blocks that may wait for each other start in order, on one thread, and more start while none can end.
void run_waiting_blocks(const Grid& grid, const Finish& finish) {
  const DefaultArithmetic arithmetic;
  std::list<Block> resident;
  std::list<Block> spare;
  std::size_t wanted = 1;
  for (Index next = 0; next < grid.block_count() || !resident.empty();) {
    for (; next < grid.block_count() && resident.size() < wanted; ++next) {
      if (spare.empty()) spare.emplace_back();
      resident.splice(resident.end(), spare, spare.begin());
      resident.back().start(grid, next);
    }
    const std::size_t count = resident.size();
    for (auto each = resident.begin(); each != resident.end();) {
      const auto block = each++;
      std::optional<BlockOutcome> outcome = block->advance(count);
      if (!outcome) continue;
      finish(block->index(), std::move(*outcome));
      spare.splice(spare.end(), resident, block);
    }
    if (resident.size() == count) wanted = std::min(2 * wanted, most_resident(grid));
  }
}

/// Runs the block again with other garbage, and blames the first undefined read that changes what it writes.
void require_independent(const Grid& grid, std::int64_t index, const BlockOutcome& real) {
  const std::span reads(real.undefined_reads);
  const auto digest_with = [&](std::size_t altered) -> std::optional<std::uint64_t> {
    const Rehearsal rehearsal{reads.first(altered), real.signals, grid.number};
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

void run_grid(const Grid& grid) {
  LostUpdates updates;
  std::map<Index, BlockOutcome> doubtful;
  std::mutex mutex;
  const auto run_blocks = grid.program.may_wait ? run_waiting_blocks : run_independent_blocks;
  run_blocks(grid, [&](Index index, BlockOutcome outcome) {
    const std::lock_guard lock(mutex);
    updates.add(std::exchange(outcome.rewrites, {}));
    if (!outcome.undefined_reads.empty()) doubtful[index] = std::move(outcome);
  });

  // Now global memory stands still, so two runs of a block differ by their garbage alone.
  const std::vector<std::pair<Index, BlockOutcome>> blocks(std::move_iterator(doubtful.begin()),
                                                           std::move_iterator(doubtful.end()));
  parallel_for(std::ssize(blocks),
               [&](Index task) { require_independent(grid, blocks[task].first, blocks[task].second); });
  updates.require_none(grid);
}

}  // namespace attnparity::ptx
