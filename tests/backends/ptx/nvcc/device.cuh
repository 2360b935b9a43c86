#pragma once

#include <cuda_runtime.h>

#include <catch2/catch_test_macros.hpp>
#include <cstdint>
#include <cstring>
#include <vector>

namespace attnparity::testing {

inline void require_success(cudaError_t status) {
  INFO(cudaGetErrorString(status));
  REQUIRE(status == cudaSuccess);
}

template <class T>
class OnDevice {
 public:
  explicit OnDevice(const std::vector<T>& values) : count_(values.size()) {
    require_success(cudaMalloc(&data_, count_ * sizeof(T)));
    require_success(cudaMemcpy(data_, values.data(), count_ * sizeof(T), cudaMemcpyHostToDevice));
  }
  OnDevice(const OnDevice&) = delete;
  ~OnDevice() { cudaFree(data_); }

  T* data() const { return data_; }
  std::vector<T> fetch() const {
    require_success(cudaGetLastError());
    std::vector<T> values(count_);
    require_success(cudaMemcpy(values.data(), data_, count_ * sizeof(T), cudaMemcpyDeviceToHost));
    return values;
  }

 private:
  T* data_ = nullptr;
  std::size_t count_;
};

inline constexpr unsigned block_threads = 128;

template <class T, class Function>
__global__ void each_thread(T* results, Function function) {
  const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  results[i] = function(i);
}

/// function(i) of each thread, on the machine.
template <class T, class Function>
std::vector<T> of_threads(unsigned count, const Function& function) {
  const OnDevice<T> results{std::vector<T>(count)};
  each_thread<<<count / block_threads, block_threads>>>(results.data(), function);
  return results.fetch();
}

/// Names the first thread whose result is not `expected(i)`.
template <class T, class Expected>
void check_each(const std::vector<T>& results, const Expected& expected) {
  unsigned i = 0;
  while (i + 1 < results.size() && results[i] == static_cast<T>(expected(i))) ++i;
  CAPTURE(i);
  CHECK(results[i] == static_cast<T>(expected(i)));
}

/// Well-mixed bits: SplitMix64.
__host__ __device__ inline std::uint64_t mixed(std::uint64_t i) {
  i = (i + 1) * 0x9E3779B97F4A7C15;
  i = (i ^ i >> 30) * 0xBF58476D1CE4E5B9;
  i = (i ^ i >> 27) * 0x94D049BB133111EB;
  return i ^ i >> 31;
}

/// From -8 to 7, so that sums and products are exact in every type.
__host__ __device__ inline int small(std::uint64_t i) { return static_cast<int>(mixed(i) % 16) - 8; }

template <class To, class From>
__host__ __device__ To with_bits(From from) {
  To to{};
  memcpy(static_cast<void*>(&to), &from, sizeof to < sizeof from ? sizeof to : sizeof from);
  return to;
}

/// Σ term(j) for `first` <= j < `end`.
template <class Term>
int sum_of(unsigned first, unsigned end, const Term& term) {
  int sum = 0;
  for (unsigned j = first; j < end; ++j) sum += term(j);
  return sum;
}

}  // namespace attnparity::testing
