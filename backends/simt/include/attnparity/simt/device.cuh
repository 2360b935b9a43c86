#pragma once

// The GPU's side of <attnparity/simt.cuh>, for compute capability 8.0 and later. Compile with -fmad=false.

#include <cuda_runtime.h>

#include <stdexcept>
#include <string>
#include <type_traits>

#include "attnparity/simt/types.hpp"

#define ATTNPARITY_SIMT_TARGET device

namespace attnparity::simt {
inline namespace device {

/// Queues the kernel on the default stream; a fault in it shows at the next call that waits for the stream.
template <auto Kernel, class... Arguments>
void launch(const Launch& config, const Arguments&... arguments) {
  const auto check = [](cudaError_t status) {
    if (status == cudaSuccess) return;
    cudaGetLastError();  // Or a later launch would report it again.
    throw std::runtime_error(std::string("the launch failed: ") + cudaGetErrorString(status));
  };
  const auto dims = [](const Extent& extent) {
    return dim3(static_cast<unsigned>(extent.x), static_cast<unsigned>(extent.y), static_cast<unsigned>(extent.z));
  };
  if (!has_valid_extents(config)) check(cudaErrorInvalidConfiguration);
  constexpr std::size_t shared_bytes_without_opt_in = 48 * 1024;
  if (config.shared_bytes > shared_bytes_without_opt_in) {
    // Always the device's whole allowance: the setting is shared with threads that launch other sizes.
    int ordinal = 0;
    int allowance_bytes = 0;
    check(cudaGetDevice(&ordinal));
    check(cudaDeviceGetAttribute(&allowance_bytes, cudaDevAttrMaxSharedMemoryPerBlockOptin, ordinal));
    check(cudaFuncSetAttribute(Kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, allowance_bytes));
  }
  Kernel<<<dims(config.blocks), dims(config.threads), config.shared_bytes>>>(arguments...);
  check(cudaGetLastError());
}

template <class T>
__device__ __forceinline__ T* shared_memory() {
  extern __shared__ __align__(16) unsigned char shared_arena[];
  return reinterpret_cast<T*>(shared_arena);
}

__device__ __forceinline__ std::uint32_t shared_address(const void* pointer) {
  return static_cast<std::uint32_t>(__cvta_generic_to_shared(pointer));
}

inline constexpr unsigned all_lanes = 0xFFFFFFFF;

__device__ __forceinline__ float shuffle_xor(float x, int lane_mask) {
  return __shfl_xor_sync(all_lanes, x, lane_mask);
}

__device__ __forceinline__ bool any_lane(bool predicate) { return __any_sync(all_lanes, predicate) != 0; }

__device__ __forceinline__ void cp_async(void* shared, const void* global) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(shared_address(shared)),
               "l"(__cvta_generic_to_global(global))
               : "memory");
}

__device__ __forceinline__ void cp_async_commit() { asm volatile("cp.async.commit_group;" ::: "memory"); }

template <int PendingGroups>
__device__ __forceinline__ void cp_async_wait() {
  asm volatile("cp.async.wait_group %0;" ::"n"(PendingGroups) : "memory");
}

template <int N>
__device__ __forceinline__ void ldmatrix(std::uint32_t (&registers)[N], const void* row, int step_bytes = 0) {
  static_assert(N % 4 == 0);
#pragma unroll
  for (int i = 0; i < N; i += 4) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(registers[i]), "=r"(registers[i + 1]), "=r"(registers[i + 2]), "=r"(registers[i + 3])
                 : "r"(shared_address(row) + i / 4 * step_bytes)
                 : "memory");
  }
}

template <int N>
__device__ __forceinline__ void ldmatrix_transposed(std::uint32_t (&registers)[N], const void* row,
                                                    int step_bytes = 0) {
  static_assert(N % 4 == 0);
#pragma unroll
  for (int i = 0; i < N; i += 4) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(registers[i]), "=r"(registers[i + 1]), "=r"(registers[i + 2]), "=r"(registers[i + 3])
                 : "r"(shared_address(row) + i / 4 * step_bytes)
                 : "memory");
  }
}

#define ATTNPARITY_MMA(type)                                                                \
  asm volatile("mma.sync.aligned.m16n8k16.row.col.f32." type "." type                       \
               ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"       \
               : "+f"(c[4 * i]), "+f"(c[4 * i + 1]), "+f"(c[4 * i + 2]), "+f"(c[4 * i + 3]) \
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[2 * i]), "r"(b[2 * i + 1]))

template <class T, int N>
__device__ __forceinline__ void mma(float (&c)[N], const std::uint32_t (&a)[4], const std::uint32_t (&b)[N / 2]) {
  static_assert(N % 4 == 0);
#pragma unroll
  for (int i = 0; i < N / 4; ++i) {
    if constexpr (std::is_same_v<T, Bf16>) {
      ATTNPARITY_MMA("bf16");
    } else {
      ATTNPARITY_MMA("f16");
    }
  }
}

#undef ATTNPARITY_MMA

__device__ __forceinline__ std::uint32_t bits_of(float x) { return __float_as_uint(x); }
__device__ __forceinline__ float float_of(std::uint32_t bits) { return __uint_as_float(bits); }

template <class T>
__device__ __forceinline__ std::uint32_t pack(float low, float high) {
  std::uint32_t pair;
  if constexpr (std::is_same_v<T, Bf16>) {
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  } else {
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  }
  return pair;
}

template <class T>
__device__ __forceinline__ T narrow(float x) {
  return {static_cast<std::uint16_t>(pack<T>(x, 0))};
}

__device__ __forceinline__ float widen(Bf16 x) { return float_of(std::uint32_t{x.bits} << 16); }

__device__ __forceinline__ float widen(Fp16 x) {
  float wide;
  asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(x.bits));
  return wide;
}

}  // namespace device
}  // namespace attnparity::simt
