// What nvcc makes of C++ and of CUDA's built-in functions. This file is also built with -G, which inlines nothing,
// keeps variables in local memory, and makes every address generic.

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_pipeline.h>

#include <bit>
#include <cassert>
#include <cstdio>

#include "tests/backends/ptx/nvcc/device.cuh"

namespace attnparity::testing {
namespace {

struct Record {
  signed char tag;
  double weight;
  short parts[3];
  bool is_odd;
};

__host__ __device__ __noinline__ Record advanced(Record record, int step, int* visits) {
  ++*visits;
  if (step % 3 == 0) return record;
  record.parts[step % 3] += record.tag;
  record.weight = record.weight * 2 + record.parts[(step + 1) % 3];
  record.is_odd = !record.is_odd;
  return record;
}

__host__ __device__ __noinline__ int chosen(int which, int x) {
  switch (which) {
    case 0:
      return x * x;
    case 1:
      x -= 7;
      [[fallthrough]];
    case 2:
      return x / 3;
    case 3:
      return x >> 2;
    case 4:
      return ~x;
    case 5:
      return x % 11;
    case 6:
      return x < 0 ? -x : x;
    case 8:
      return x ^ 0x55;
    default:
      return which;
  }
}

TEST_CASE("calls, structs, local arrays, switches and loops that part the lanes give what the host computes") {
  const auto function = [] __host__ __device__(unsigned i) {
    int values[24];
    for (int j = 0; j < 24; ++j) values[j] = chosen(mixed(i + j) % 10, small(i * j) * 100);
    for (int j = 1; j < 24; ++j) {
      for (int k = j; k > 0 && values[k - 1] > values[k]; --k) {
        const int greater = values[k - 1];
        values[k - 1] = values[k];
        values[k] = greater;
      }
    }
    Record record{static_cast<signed char>(small(i)), 0.5, {1, -2, 3}, false};
    int visits = 0;
    for (unsigned step = 0; step < i % 7; ++step) record = advanced(record, step + i, &visits);
    return record.weight + record.parts[i % 3] + record.is_odd + 1000 * visits + values[i % 24];
  };
  check_each(of_threads<double>(256, function), function);
}

__constant__ Record constant_records[2] = {{-3, 0.25, {4, 5, 6}, true}, {9, -8, {-1, -2, -3}, false}};
__device__ float device_table[4] = {1.5F, -2, 0, 64};
__device__ const char* device_words[2] = {"query", "key"};
__device__ const float* device_pointer = &device_table[1];

struct Wide {
  int values[40];
};

__global__ void index_parameters(const __grid_constant__ Wide fixed, Wide copied, int* results) {
  copied.values[threadIdx.x / 2] += 1000;
  const int* either = threadIdx.x % 2 == 0 ? fixed.values : copied.values;
  results[threadIdx.x] = either[threadIdx.x / 2];
}

TEST_CASE("variables start as their initialisers say, and parameters can be indexed") {
  const auto function = [] __device__(unsigned i) {
    static const int squares[] = {0, 1, 4, 9, 16};
    const Record& record = constant_records[i % 2];
    assert(record.is_odd == (i % 2 == 0));
    if (i == 1000) printf("%d %f %s\n", i, record.weight, device_words[0]);
    return record.tag + record.weight + record.parts[i % 3] + device_pointer[i % 3] + device_words[i % 2][2] +
           squares[i % 5];
  };
  check_each(of_threads<double>(128, function), [](unsigned i) {
    const double of_record = i % 2 == 0 ? 1.25 + i % 3 + 'e' : 0.0 - i % 3 + 'y';
    return of_record + std::array{-2, 0, 64}[i % 3] + i % 5 * (i % 5);
  });

  Wide wide;
  for (int i = 0; i < 40; ++i) wide.values[i] = small(i);
  const OnDevice<int> results{std::vector<int>(80)};
  index_parameters<<<1, 80>>>(wide, wide, results.data());
  check_each(results.fetch(), [](unsigned i) { return small(i / 2) + static_cast<int>(i % 2) * 1000; });
}

TEST_CASE("shuffles move values within segments, as the programming guide words it") {
  for (const unsigned width : {2, 8, 32}) {
    for (const unsigned by : {0, 1, 3, 17}) {
      CAPTURE(width, by);
      const auto function = [=] __device__(unsigned i) {
        const std::uint64_t up = __shfl_up_sync(~0U, i, by, width);
        const std::uint64_t down = __shfl_down_sync(~0U, static_cast<double>(i), by, width);
        const std::uint64_t across = __half2int_rn(__shfl_xor_sync(~0U, __int2half_rn(i), by, width));
        return up | down << 8 | across << 16 | __shfl_sync(~0U, std::uint64_t{i} << 32, i * 5 + by, width);
      };
      check_each(of_threads<std::uint64_t>(128, function), [&](std::uint64_t i) {
        const std::uint64_t first = i / width * width;
        return (i % width >= by ? i - by : i) | (i % width + by < width ? i + by : i) << 8 |
               ((i ^ by) < first + width ? i ^ by : i) << 16 | (first + (i * 5 + by) % width) << 32;
      });
    }
  }
}

TEST_CASE("a softmax's reductions work with threads that have returned, and in a part of a warp") {
  const auto function = [] __device__(unsigned i) {
    __shared__ int partial[4];
    if (threadIdx.x >= 96) return 0;
    int sum = small(i);
    for (int by = 16; by > 0; by /= 2) sum += __shfl_down_sync(~0U, sum, by);
    if (i % 32 == 0) partial[threadIdx.x / 32] = sum;
    __syncthreads();
    const unsigned holders = __ballot_sync(~0U, i % 32 < 3);
    if (i % 32 < 3) {
      sum = partial[i % 32];
      sum += __shfl_down_sync(holders, sum, 2) * (i % 32 == 0) + __shfl_down_sync(holders, sum, 1);
    }
    return __shfl_sync(~0U, sum, 0) + 1000 * __syncthreads_count(i % 3 == 0);
  };
  check_each(of_threads<int>(128, function), [](unsigned i) { return i < 96 ? sum_of(0, 96, small) + 32000 : 0; });
}

struct Totals {
  int sum, least, locked, lock;
  float single;
  double wide;
  half2 halves;
  nv_bfloat162 bfloats;
  half one_half;
  nv_bfloat16 one_bfloat;
};

__global__ void add_up(Totals* totals) {
  __shared__ int sum;
  const int x = small(blockIdx.x * blockDim.x + threadIdx.x);
  if (threadIdx.x == 0) sum = 0;
  __syncthreads();
  atomicAdd_block(&sum, x);
  __syncthreads();
  if (threadIdx.x == 0) atomicAdd(&totals->sum, sum);
  atomicMin(&totals->least, x);
  atomicAdd(&totals->single, x);
  atomicAdd(&totals->wide, x);
  atomicAdd(&totals->halves, half2(x, 1));
  atomicAdd(&totals->bfloats, nv_bfloat162(x % 2, 1));
  atomicAdd(&totals->one_half, half(x));
  atomicAdd(&totals->one_bfloat, nv_bfloat16(1));
  if (threadIdx.x % 16 != 0) return;
  while (atomicCAS(&totals->lock, 0, 1) != 0) __nanosleep(8);
  __threadfence();
  *static_cast<volatile int*>(&totals->locked) = *static_cast<volatile int*>(&totals->locked) + 1;
  __threadfence();
  atomicExch(&totals->lock, 0);
}

TEST_CASE("atomics of every type add up, and a lock lets one lane through at a time") {
  const OnDevice<Totals> on_device{std::vector<Totals>(1)};
  add_up<<<3, 64>>>(on_device.data());
  const Totals totals = on_device.fetch()[0];
  const double sum = sum_of(0, 192, small);
  CHECK(std::vector<double>{1.0 * totals.sum, totals.single, totals.wide, float(totals.halves.x),
                            float(totals.one_half)} == std::vector(5, sum));
  CHECK(std::vector<float>{totals.halves.y, totals.bfloats.y, totals.one_bfloat} == std::vector(3, 192.0F));
  CHECK(float(totals.bfloats.x) == sum_of(0, 192, [](unsigned i) { return small(i) % 2; }));
  CHECK(totals.least == -8);
  CHECK(totals.locked == 12);
}

TEST_CASE("an atomic on shared memory is no race with plain accesses to its neighbours") {
  const auto function = [] __device__(unsigned i) {
    __shared__ struct alignas(16) {
      int total;
      short of_warp[4];
    } sums;
    if (i == 0) sums.total = 0;
    __syncthreads();
    const int sum = __reduce_add_sync(~0U, small(i));
    if (i % 32 == 0) {
      sums.of_warp[i / 32] = sum;
      atomicAdd(&sums.total, sum);
    }
    __syncthreads();
    return sums.total - sums.of_warp[0];
  };
  check_each(of_threads<int>(block_threads, function), [](unsigned) { return sum_of(32, 128, small); });
}

TEST_CASE("two stages of asynchronous copies bring every tile") {
  std::vector<int> values(5 * block_threads);
  for (unsigned i = 0; i < values.size(); ++i) values[i] = small(i);
  const OnDevice<int> source(values);
  const auto function = [from = source.data()] __device__(unsigned i) {
    __shared__ int tiles[2][block_threads];
    int sum = 0;
    for (int tile = 0; tile <= 5; ++tile) {
      if (tile < 5) __pipeline_memcpy_async(&tiles[tile % 2][i], from + tile * block_threads + i, sizeof(int));
      __pipeline_commit();
      __pipeline_wait_prior(1);
      __syncthreads();
      if (tile > 0) sum += tiles[(tile - 1) % 2][block_threads - 1 - i];
      __syncthreads();
    }
    return sum;
  };
  check_each(of_threads<int>(block_threads, function), [](unsigned i) {
    return sum_of(0, 5, [&](unsigned tile) { return small(tile * block_threads + block_threads - 1 - i); });
  });
}

}  // namespace
}  // namespace attnparity::testing
