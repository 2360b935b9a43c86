// The stand-in, called through CUDA's own headers.

#include "backends/cudart/runtime.hpp"

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <numeric>
#include <vector>

#include "tests/backends/cudart/nvcc/kernels.hpp"

namespace attnparity::testing {
namespace {

using Catch::Matchers::ContainsSubstring;
using Numbers = std::vector<int>;

void ok(cudaError_t status) {
  INFO(cudaGetErrorString(status));
  REQUIRE(status == cudaSuccess);
}

/// The reason of a lasting error, which is then cleared.
std::string stopped_by(cudaError_t status, cudaError_t expected) {
  CHECK(status == expected);
  CHECK(cudaDeviceSynchronize() == expected);
  std::string reason = cudaGetErrorString(status);
  cudart::with_runtime([](cudart::Runtime& runtime) { runtime.lasting_error = cudart::Status::success; });
  return reason;
}

int* allocated(std::size_t count) {
  void* pointer = nullptr;
  ok(cudaMalloc(&pointer, count * sizeof(int)));
  return static_cast<int*>(pointer);
}

Numbers fetched(const void* pointer, std::size_t count) {
  Numbers numbers(count);
  ok(cudaMemcpy(numbers.data(), pointer, count * sizeof(int), cudaMemcpyDeviceToHost));
  return numbers;
}

cudaError_t scale(dim3 blocks, dim3 threads, const void* from, void* to, int factor) {
  std::array<void*, 3> arguments{static_cast<void*>(&from), static_cast<void*>(&to), &factor};
  return cudaLaunchKernel(device_code().scale, blocks, threads, arguments.data(), 0, nullptr);
}

TEST_CASE("memory is allocated as 0xFF bytes, filled, copied by rows, and handed to a kernel") {
  int* grid = allocated(6);
  CHECK(reinterpret_cast<std::uintptr_t>(grid) % 256 == 0);
  CHECK(fetched(grid, 6) == Numbers(6, -1));
  ok(cudaMemset2D(grid + 2, 12, 0, 4, 2));
  const Numbers source{1, 2, 3, 4};
  ok(cudaMemcpy2DAsync(grid, 12, source.data(), 8, 8, 2, cudaMemcpyHostToDevice, nullptr));
  ok(scale(2, 3, grid, grid, 10));
  CHECK(fetched(grid, 6) == Numbers{10, 20, 0, 30, 40, 0});
  launch_sum(1, {20, 300, grid}, 4000);
  CHECK(fetched(grid, 1) == Numbers{4321});
  ok(cudaFree(grid));
  CHECK(cudaFree(grid) == cudaErrorInvalidValue);
  CHECK(cudaGetLastError() == cudaErrorInvalidValue);
  CHECK(cudaGetLastError() == cudaSuccess);
}

TEST_CASE("a kernel or a copy that leaves its memory stops the device") {
  int* numbers = allocated(4);
  const auto fault = [](cudaError_t status) { return stopped_by(status, cudaErrorLaunchFailure); };
  CHECK_THAT(fault(scale(1, 5, numbers, numbers, 1)), ContainsSubstring("an allocation, which has 16 bytes"));
  CHECK_THAT(fault(cudaMemset(numbers + 1, 0, 16)), ContainsSubstring("16 bytes from byte 4 of an allocation"));
  ok(cudaFree(numbers));
  CHECK_THAT(fault(cudaMemset(numbers, 0, 4)), ContainsSubstring("freed"));
  Numbers pageable(4);
  CHECK_THAT(fault(scale(1, 4, pageable.data(), pageable.data(), 1)), ContainsSubstring("scale"));
}

TEST_CASE("the host and a kernel share pinned and managed memory") {
  void* pinned = nullptr;
  void* managed = nullptr;
  ok(cudaMallocHost(&pinned, 16));
  ok(cudaMallocManaged(&managed, 16, cudaMemAttachGlobal));
  std::iota(static_cast<int*>(pinned), static_cast<int*>(pinned) + 4, 1);
  ok(scale(1, 3, static_cast<int*>(pinned) + 1, managed, 2));
  CHECK(Numbers(static_cast<int*>(managed), static_cast<int*>(managed) + 4) == Numbers{4, 6, 8, -1});
  CHECK(doubled_as_managed(21) == 42);
  cudaPointerAttributes attributes{};
  ok(cudaPointerGetAttributes(&attributes, managed));
  CHECK((attributes.type == cudaMemoryTypeManaged && attributes.hostPointer == managed));

  *static_cast<void**>(pinned) = managed;
  void* argument = static_cast<void*>(&pinned);
  CHECK_THAT(stopped_by(cudaLaunchKernel(device_code().follow, 1, 1, &argument, 0, nullptr), cudaErrorNotSupported),
             ContainsSubstring("in its arguments"));
  ok(cudaFreeHost(pinned));
  ok(cudaFree(managed));
}

TEST_CASE("variables start with their values, and are copied by symbol") {
  const Numbers last{30, 40};
  ok(cudaMemcpyToSymbol(device_code().weights, last.data(), 8, 8, cudaMemcpyHostToDevice));
  launch_total(0);
  int total = 0;
  ok(cudaMemcpyFromSymbol(&total, device_code().total, 4, 0, cudaMemcpyDeviceToHost));
  CHECK(total == 73);
  void* address = nullptr;
  ok(cudaGetSymbolAddress(&address, device_code().total));
  ok(scale(1, 1, address, address, 2));
  CHECK(fetched(address, 1) == Numbers{146});
  CHECK(cudaGetSymbolAddress(&address, &total) == cudaErrorInvalidSymbol);
  cudaGetLastError();
}

TEST_CASE("a launch is refused as on a GPU, until its shared memory is opted into") {
  const auto status_with = [](std::size_t dynamic_bytes) { return launch_total(dynamic_bytes), cudaGetLastError(); };
  const auto allow = [](int kibibytes) {
    return cudaFuncSetAttribute(total_kernel(), cudaFuncAttributeMaxDynamicSharedMemorySize, kibibytes * 1024);
  };
  ok(status_with(47 * 1024));
  CHECK(status_with(47 * 1024 + 1) == cudaErrorInvalidValue);
  ok(allow(162));
  ok(status_with(162 * 1024));
  CHECK(allow(163) == cudaErrorInvalidValue);
  CHECK(scale(0, 1, nullptr, nullptr, 1) == cudaErrorInvalidConfiguration);
  CHECK(scale(1, 257, nullptr, nullptr, 1) == cudaErrorInvalidConfiguration);
  cudaGetLastError();

  cudaFuncAttributes attributes{};
  ok(cudaFuncGetAttributes(&attributes, total_kernel()));
  CHECK((attributes.sharedSizeBytes == 1024 && attributes.maxDynamicSharedSizeBytes == 162 * 1024));
  CHECK(attributes.ptxVersion == 80);
  for (const auto [dynamic_bytes, expected] : {std::pair{0, 16}, {80 * 1024, 2}, {80 * 1024 + 1, 1}}) {
    int blocks = 0;
    ok(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, total_kernel(), 128, dynamic_bytes));
    CHECK(blocks == expected);
  }
}

TEST_CASE("launch attributes are hints, but for those that need all blocks at once") {
  cudaLaunchAttribute attribute{.id = cudaLaunchAttributePriority, .pad = {}, .val = {.priority = 1}};
  std::array attributes{attribute, attribute};
  const cudaLaunchConfig_t config{1, 4, 0, nullptr, attributes.data(), 2};
  ok(cudaLaunchKernelExC(&config, total_kernel(), nullptr));
  attributes[1].id = cudaLaunchAttributeCooperative;
  CHECK_THAT(stopped_by(cudaLaunchKernelExC(&config, total_kernel(), nullptr), cudaErrorNotSupported),
             ContainsSubstring("cooperative"));
}

TEST_CASE("events count launches, so that a choice by time is the same in every run") {
  std::array<cudaEvent_t, 2> events{};
  for (cudaEvent_t& event : events) {
    ok(cudaEventCreate(&event));
    launch_total(0);
    ok(cudaEventRecord(event, nullptr));
  }
  float milliseconds = 0;
  ok(cudaEventElapsedTime(&milliseconds, events[0], events[1]));
  CHECK(milliseconds == 1);
}

TEST_CASE("the device is an A100, by its properties and by its attributes") {
  cudaDeviceProp p{};
  ok(cudaGetDeviceProperties(&p, 0));
  CHECK_THAT(p.name, ContainsSubstring("A100"));
  const std::vector<std::tuple<cudaDeviceAttr, std::size_t, int>> facts{
      {cudaDevAttrComputeCapabilityMajor, p.major, 8},
      {cudaDevAttrMultiProcessorCount, p.multiProcessorCount, 108},
      {cudaDevAttrWarpSize, p.warpSize, 32},
      {cudaDevAttrMaxBlockDimZ, p.maxThreadsDim[2], 64},
      {cudaDevAttrMaxGridDimY, p.maxGridSize[1], 65535},
      {cudaDevAttrMaxThreadsPerMultiProcessor, p.maxThreadsPerMultiProcessor, 2048},
      {cudaDevAttrMaxBlocksPerMultiprocessor, p.maxBlocksPerMultiProcessor, 32},
      {cudaDevAttrL2CacheSize, p.l2CacheSize, 41943040},
      {cudaDevAttrMaxSharedMemoryPerBlock, p.sharedMemPerBlock, 49152},
      {cudaDevAttrMaxSharedMemoryPerBlockOptin, p.sharedMemPerBlockOptin, 166912},
      {cudaDevAttrMaxSharedMemoryPerMultiprocessor, p.sharedMemPerMultiprocessor, 167936},
      {cudaDevAttrMemoryPoolsSupported, p.memoryPoolsSupported, 1}};
  for (const auto& [attribute, property, expected] : facts) {
    int value = 0;
    ok(cudaDeviceGetAttribute(&value, attribute, 0));
    CAPTURE(attribute);
    CHECK((value == expected && property == static_cast<std::size_t>(expected)));
  }
  CHECK(cudaSetDevice(1) == cudaErrorInvalidDevice);
  cudaGetLastError();
}

}  // namespace
}  // namespace attnparity::testing
