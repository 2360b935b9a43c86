#include <fmt/format.h>

#include <utility>

#include "attnparity/simt/executor.hpp"
#include "backends/a100.hpp"
#include "backends/simt/block.hpp"
#include "framework/base/core/parallel.hpp"
#include "framework/call/backend/backend.hpp"

namespace attnparity::simt {
namespace {

thread_local HostOptions host_options;

std::size_t most_shared_bytes(TensorCore core) {
  constexpr std::size_t kib = 1024;
  if (core == TensorCore::a100) return a100::most_shared_bytes;
  return (core == TensorCore::ada ? 99 : 227) * kib;
}

void require_valid(const Launch& launch, TensorCore core) {
  if (!has_valid_extents(launch)) {
    throw BackendCrash(fmt::format("CUDA allows no launch of ({}, {}, {}) blocks of ({}, {}, {}) threads",
                                   launch.blocks.x, launch.blocks.y, launch.blocks.z, launch.threads.x,
                                   launch.threads.y, launch.threads.z));
  }
  if (launch.shared_bytes > most_shared_bytes(core)) {
    throw BackendCrash(fmt::format("a block may have {} bytes of shared memory, got {}", most_shared_bytes(core),
                                   launch.shared_bytes));
  }
}

}  // namespace

ScopedHostOptions::ScopedHostOptions(const HostOptions& options) : previous_(std::exchange(host_options, options)) {}

ScopedHostOptions::~ScopedHostOptions() { host_options = previous_; }

namespace executor {

thread_local constinit Position threadIdx{}, blockIdx{}, blockDim{}, gridDim{};

void run_grid(const Launch& launch, const std::function<void()>& thread) {
  const Grid grid{launch, host_options, thread};
  require_valid(launch, grid.options.tensor_core);
  parallel_for(launch.blocks.x * launch.blocks.y * launch.blocks.z, [&](Index block) {
    thread_local BlockRunner runner;
    runner.run(grid, block);
  });
}

}  // namespace executor
}  // namespace attnparity::simt
