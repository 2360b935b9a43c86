#pragma once

// The CPU's side of <attnparity/simt.cuh>. Compile with -ffp-contract=off.

#include <bit>
#include <type_traits>

#include "attnparity/simt/executor.hpp"

#define ATTNPARITY_SIMT_TARGET host

#define __global__
#define __device__
#define __host__
#define __forceinline__ inline
#define __launch_bounds__(...)

using attnparity::simt::executor::blockDim;
using attnparity::simt::executor::blockIdx;
using attnparity::simt::executor::gridDim;
using attnparity::simt::executor::threadIdx;

inline void __syncthreads(std::source_location where = std::source_location::current()) {
  attnparity::simt::executor::sync_block(where);
}

inline void __syncwarp(std::source_location where = std::source_location::current()) {
  attnparity::simt::executor::sync_warp(where);
}

namespace attnparity::simt {
inline namespace host {

using executor::Where;

#ifdef __x86_64__
/// A second copy of the whole kernel, in which fmaf is an instruction and not a library call.
template <auto Kernel, class... Arguments>
[[gnu::flatten, gnu::target("avx2,fma")]] void call_with_hardware_fma(const Arguments&... arguments) {
  Kernel(arguments...);
}
#endif

template <auto Kernel, class... Arguments>
void launch(const Launch& config, const Arguments&... arguments) {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
    executor::run_grid(config, [&] { call_with_hardware_fma<Kernel>(arguments...); });
    return;
  }
#endif
  executor::run_grid(config, [&] { Kernel(arguments...); });
}

template <class T>
T* shared_memory() {
  return reinterpret_cast<T*>(executor::shared_memory());
}

inline float shuffle_xor(float x, int lane_mask, Where where = Where::current()) {
  return executor::shuffle_xor(x, lane_mask, where);
}

inline bool any_lane(bool predicate, Where where = Where::current()) { return executor::any_lane(predicate, where); }

inline void cp_async(void* shared, const void* global, Where where = Where::current()) {
  executor::cp_async(shared, global, where);
}

inline void cp_async_commit() { executor::cp_async_commit(); }

template <int PendingGroups>
void cp_async_wait() {
  executor::cp_async_wait(PendingGroups);
}

template <int N>
void ldmatrix(std::uint32_t (&registers)[N], const void* row, int step_bytes = 0, Where where = Where::current()) {
  static_assert(N % 4 == 0);
  executor::ldmatrix({.registers = registers, .row = row, .step_bytes = step_bytes, .transposed = false}, where);
}

template <int N>
void ldmatrix_transposed(std::uint32_t (&registers)[N], const void* row, int step_bytes = 0,
                         Where where = Where::current()) {
  static_assert(N % 4 == 0);
  executor::ldmatrix({.registers = registers, .row = row, .step_bytes = step_bytes, .transposed = true}, where);
}

template <class T, int N>
void mma(float (&c)[N], const std::uint32_t (&a)[4], const std::uint32_t (&b)[N / 2], Where where = Where::current()) {
  static_assert(N % 4 == 0);
  executor::mma({std::is_same_v<T, Bf16> ? OperandType::bf16 : OperandType::fp16, c, a, b}, where);
}

inline std::uint32_t bits_of(float x) { return std::bit_cast<std::uint32_t>(x); }
inline float float_of(std::uint32_t bits) { return std::bit_cast<float>(bits); }

/// As cvt.rn rounds: to nearest, ties to even, and every NaN to 0x7FFF.
template <class T>
T narrow(float x) {
  const std::uint32_t magnitude = bits_of(x) & 0x7FFFFFFF;
  const auto drop_bits = [](std::uint32_t bits, int count) {
    return (bits + (1U << (count - 1)) - 1 + ((bits >> count) & 1)) >> count;
  };
  std::uint32_t rounded = 0;
  if constexpr (std::is_same_v<T, Bf16>) {
    rounded = drop_bits(magnitude, 16);
  } else {
    // Beside 0.5, fp32's spacing is that of fp16's subnormals, so the addition does their rounding.
    const std::uint32_t subnormal = bits_of(float_of(magnitude) + 0.5F) - bits_of(0.5F);
    const std::uint32_t normal = drop_bits(magnitude - ((127 - 15) << 23), 13);
    rounded = magnitude < bits_of(0x1p-14F) ? subnormal : (normal < 0x7C00 ? normal : 0x7C00);
  }
  return {static_cast<std::uint16_t>(magnitude > 0x7F800000 ? 0x7FFF : rounded | ((bits_of(x) >> 16) & 0x8000))};
}

template <class T>
std::uint32_t pack(float low, float high) {
  return narrow<T>(low).bits | std::uint32_t{narrow<T>(high).bits} << 16;
}

inline float widen(Bf16 x) { return float_of(std::uint32_t{x.bits} << 16); }

inline float widen(Fp16 x) {
  const std::uint32_t magnitude = x.bits & 0x7FFF;
  const std::uint32_t rebias = magnitude < 0x7C00 ? 127 - 15 : 255 - 31;
  const std::uint32_t wide =
      magnitude < 0x400 ? bits_of(static_cast<float>(magnitude) * 0x1p-24F) : (magnitude << 13) + (rebias << 23);
  return float_of(wide | (x.bits & 0x8000U) << 16);
}

}  // namespace host
}  // namespace attnparity::simt
