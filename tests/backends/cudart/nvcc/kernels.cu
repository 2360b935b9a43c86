#include "tests/backends/cudart/nvcc/kernels.hpp"

namespace attnparity::testing {

__constant__ int weights[4] = {1, 2, 3, 4};
__device__ int total;
__managed__ int managed;

__global__ void __launch_bounds__(256) scale(const int* from, int* to, int factor) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  to[i] = from[i] * factor;
}

__global__ void follow(int** pointer) { **pointer = 1; }

__global__ void sum(char first, Mixed mixed, short last) { *mixed.target = first + mixed.small + mixed.wide + last; }

__global__ void add_weights() {
  __shared__ int parts[256];
  parts[threadIdx.x] = weights[threadIdx.x];
  __syncthreads();
  if (threadIdx.x == 0) total = parts[0] + parts[1] + parts[2] + parts[3];
}

__global__ void double_managed() { managed *= 2; }

DeviceCode device_code() {
  return {reinterpret_cast<const void*>(scale), reinterpret_cast<const void*>(follow), &weights, &total};
}

void launch_sum(char first, Mixed mixed, short last) { sum<<<1, 1>>>(first, mixed, last); }
void launch_total(std::size_t dynamic_shared_bytes) { add_weights<<<1, 4, dynamic_shared_bytes>>>(); }
const void* total_kernel() { return reinterpret_cast<const void*>(add_weights); }

int doubled_as_managed(int value) {
  managed = value;
  double_managed<<<1, 1>>>();
  cudaDeviceSynchronize();
  return managed;
}

}  // namespace attnparity::testing
