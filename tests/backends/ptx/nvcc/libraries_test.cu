// CUB, cooperative groups and libcu++, against plain loops.

#include <cooperative_groups.h>
#include <cooperative_groups/memcpy_async.h>
#include <cooperative_groups/reduce.h>
#include <cooperative_groups/scan.h>

#include <algorithm>
#include <cub/block/block_radix_sort.cuh>
#include <cub/block/block_reduce.cuh>
#include <cub/block/block_scan.cuh>
#include <cub/warp/warp_reduce.cuh>
#include <cuda/barrier>
#include <cuda/pipeline>

#include "tests/backends/ptx/nvcc/device.cuh"

namespace attnparity::testing {
namespace {

namespace cg = cooperative_groups;

std::vector<int> small_numbers(unsigned count) {
  std::vector<int> values(count);
  for (unsigned i = 0; i < count; ++i) values[i] = small(i);
  return values;
}

TEST_CASE("CUB reduces, scans and sorts a block") {
  const auto reduce = [] __device__(unsigned i) {
    using Reduce = cub::BlockReduce<float, block_threads>;
    using Raking = cub::BlockReduce<int, block_threads, cub::BLOCK_REDUCE_RAKING>;
    __shared__ Reduce::TempStorage storage;
    __shared__ Raking::TempStorage raking;
    const float sum = Reduce(storage).Sum(small(i), 77) + 1000 * Raking(raking).Sum(small(i));
    return i == 0 ? sum : 0;
  };
  CHECK(of_threads<float>(block_threads, reduce)[0] == sum_of(0, 77, small) + 1000 * sum_of(0, 128, small));

  const auto scan = [] __device__(unsigned i) {
    using Scan = cub::BlockScan<int, block_threads>;
    __shared__ Scan::TempStorage storage;
    int before = 0;
    Scan(storage).ExclusiveSum(small(i), before);
    return before;
  };
  check_each(of_threads<int>(block_threads, scan), [](unsigned i) { return sum_of(0, i, small); });

  const auto sort = [] __device__(unsigned i) {
    using Sort = cub::BlockRadixSort<float, block_threads, 1>;
    __shared__ Sort::TempStorage storage;
    float keys[1] = {static_cast<float>(small(i))};
    Sort(storage).Sort(keys);
    return static_cast<int>(keys[0]);
  };
  std::vector<int> sorted = small_numbers(block_threads);
  std::sort(sorted.begin(), sorted.end());
  CHECK(of_threads<int>(block_threads, sort) == sorted);
}

TEST_CASE("cooperative groups reduce and scan tiles, and the lanes that took a branch") {
  const auto of_tiles = [] __device__(unsigned i) {
    const auto tile = cg::tiled_partition<8>(cg::this_thread_block());
    const float sum = cg::reduce(tile, static_cast<float>(small(i)), cg::plus<float>());
    return static_cast<int>(sum) + 1000 * cg::inclusive_scan(tile, small(i));
  };
  check_each(of_threads<int>(block_threads, of_tiles), [](unsigned i) {
    return sum_of(i / 8 * 8, i / 8 * 8 + 8, small) + 1000 * sum_of(i / 8 * 8, i + 1, small);
  });

  const auto of_equals = [] __device__(unsigned i) {
    const auto warp = cg::tiled_partition<32>(cg::this_thread_block());
    const auto equals = cg::labeled_partition(warp, i % 3);
    return cg::reduce(equals, small(i), cg::plus<int>()) + (i % 4 == 1 ? 1000 * cg::coalesced_threads().size() : 0);
  };
  check_each(of_threads<int>(block_threads, of_equals), [](unsigned i) {
    const auto if_equal = [&](unsigned j) { return j % 3 == i % 3 ? small(j) : 0; };
    return sum_of(i / 32 * 32, i / 32 * 32 + 32, if_equal) + (i % 4 == 1 ? 8000 : 0);
  });
}

constexpr unsigned tile_count = 5;

int sum_of_mirrored(unsigned i) {
  return sum_of(0, tile_count, [&](unsigned tile) { return small((tile + 1) * block_threads - 1 - i); });
}

TEST_CASE("cooperative groups copy asynchronously") {
  const OnDevice<int> source(small_numbers(tile_count * block_threads));
  const auto function = [from = source.data()] __device__(unsigned i) {
    __shared__ int tile[block_threads];
    const auto block = cg::this_thread_block();
    int sum = 0;
    for (unsigned step = 0; step < tile_count; ++step) {
      cg::memcpy_async(block, tile, from + step * block_threads, sizeof tile);
      cg::wait(block);
      sum += tile[block_threads - 1 - i];
      block.sync();
    }
    return sum;
  };
  check_each(of_threads<int>(block_threads, function), sum_of_mirrored);
}

#pragma nv_diag_suppress static_var_with_dynamic_init

TEST_CASE("a cuda::pipeline of a block copies asynchronously") {
  const OnDevice<int> source(small_numbers(tile_count * block_threads));
  const auto function = [from = source.data()] __device__(unsigned i) {
    __shared__ int tiles[2][block_threads];
    __shared__ cuda::pipeline_shared_state<cuda::thread_scope_block, 2> state;
    const auto block = cg::this_thread_block();
    auto pipeline = cuda::make_pipeline(block, &state);
    int sum = 0;
    for (unsigned step = 0, fetched = 0; step < tile_count; ++step) {
      for (; fetched < tile_count && fetched < step + 2; ++fetched) {
        pipeline.producer_acquire();
        cuda::memcpy_async(block, tiles[fetched % 2], from + fetched * block_threads, sizeof tiles[0], pipeline);
        pipeline.producer_commit();
      }
      pipeline.consumer_wait();
      sum += tiles[step % 2][block_threads - 1 - i];
      pipeline.consumer_release();
    }
    return sum;
  };
  check_each(of_threads<int>(block_threads, function), sum_of_mirrored);
}

TEST_CASE("a cuda::barrier waits for threads and for their copies") {
  const OnDevice<int> source(small_numbers(tile_count * block_threads));
  const auto function = [from = source.data()] __device__(unsigned i) {
    __shared__ int tile[block_threads];
    __shared__ cuda::barrier<cuda::thread_scope_block> barrier;
    if (i == 0) init(&barrier, block_threads);
    __syncthreads();
    int sum = 0;
    for (unsigned step = 0; step < tile_count; ++step) {
      cuda::memcpy_async(tile + i, from + step * block_threads + i, sizeof(int), barrier);
      barrier.arrive_and_wait();
      sum += tile[block_threads - 1 - i];
      barrier.wait(barrier.arrive());
    }
    return sum;
  };
  check_each(of_threads<int>(block_threads, function), sum_of_mirrored);
}

}  // namespace
}  // namespace attnparity::testing
