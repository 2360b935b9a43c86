// The four names that FlashAttention's kernels take from PyTorch's CUDA headers, which a PyTorch for CPUs lacks.
#pragma once

#include <cuda_runtime.h>

#include <cstdint>
#include <cstdio>
#include <stdexcept>
#include <tuple>

inline void throw_unless_success(cudaError_t status) {
  if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorString(status));
}

#define C10_CUDA_CHECK(call) throw_unless_success(call)
#define C10_CUDA_KERNEL_LAUNCH_CHECK() throw_unless_success(cudaGetLastError())

namespace at {

struct PhiloxCudaState {
  uint64_t seed;
  uint64_t offset;
};

namespace cuda::philox {
__device__ inline std::tuple<uint64_t, uint64_t> unpack(PhiloxCudaState state) { return {state.seed, state.offset}; }
}  // namespace cuda::philox

}  // namespace at
