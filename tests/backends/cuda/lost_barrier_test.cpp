// The real flash kernel, built once more with a __syncthreads that can be left out.

#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <cmath>

#include "attnparity/simt/host.cuh"
#include "backends/cuda/kernel_call.hpp"
#include "tests/support/tensors.hpp"

namespace {

constexpr int first_barrier = __COUNTER__ + 1;
int lost_barrier = -1;  // Counted from the top of flash.cu.

void sync_unless_lost(int counter) {
  if (counter - first_barrier != lost_barrier) __syncthreads();
}

}  // namespace

// host.cuh's functions stay in simt::host; what is included from here on gets a namespace of its own.
#undef ATTNPARITY_SIMT_TARGET
#define ATTNPARITY_SIMT_TARGET lossy
#define __syncthreads() sync_unless_lost(__COUNTER__)
#include "backends/cuda/kernels/flash.cu"  // NOLINT(bugprone-suspicious-include)

namespace attnparity {
namespace {

constexpr int barrier_count = __COUNTER__ - first_barrier;
static_assert(barrier_count > 0);

Tensor flash_without(int barrier, const Problem& problem, std::uint64_t seed) {
  lost_barrier = barrier;
  const auto target = host_target(Architecture::sm90);
  KernelCall call(*target, problem);
  const simt::ScopedHostOptions scope({.seed = seed});
  kernels::lossy::run_flash(call.fused_arguments(/*aligned=*/false));
  return call.outputs().out;
}

TEST_CASE("each lost barrier shows in flash's output, in any order of the warps") {
  const std::uint64_t seed = GENERATE(0, 1, 2);
  const Problem problem = testing::normal_problem(DType::bf16, {1, 1, 1, 64, 145, 64, 64}, 1);
  const Tensor honest = make_kernel_backend("flash", {.device = DeviceChoice::host})->run(problem).out;
  CHECK(bit_identical(flash_without(-1, problem, seed), honest));
  for (int barrier = 0; barrier < barrier_count; ++barrier) {
    CAPTURE(barrier);
    CHECK(std::ranges::any_of(flash_without(barrier, problem, seed).values(), [](double x) { return std::isnan(x); }));
  }
}

}  // namespace
}  // namespace attnparity
