#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <source_location>
#include <span>

#include "attnparity/simt/types.hpp"

namespace attnparity::simt {

enum class TensorCore { a100, h100, ada, b200 };
enum class OperandType { bf16, fp16, tf32, e4m3, e5m2 };

struct HostOptions {
  TensorCore tensor_core = TensorCore::h100;
  std::uint64_t seed = 0;  ///< Of the order in which warps run. A kernel without races gives the same bits for all.
};

/// Applies to this thread's launches on the host, for as long as it lives.
class ScopedHostOptions {
 public:
  explicit ScopedHostOptions(const HostOptions& options);
  ~ScopedHostOptions();
  ScopedHostOptions(const ScopedHostOptions&) = delete;
  ScopedHostOptions& operator=(const ScopedHostOptions&) = delete;

 private:
  HostOptions previous_;
};

/// What <attnparity/simt.cuh> calls on the host. Kernels use that header's names, not these.
namespace executor {

struct Position {
  unsigned x;
  unsigned y;
  unsigned z;
};

/// Of the CUDA thread that is running on this thread of the host.
extern thread_local constinit Position threadIdx, blockIdx, blockDim, gridDim;

using Where = std::source_location;

/// Runs `thread` once for every thread of the grid, and returns when all have finished.
void run_grid(const Launch& launch, const std::function<void()>& thread);

std::byte* shared_memory();
void sync_block(Where where);
void sync_warp(Where where);
float shuffle_xor(float x, int lane_mask, Where where);
bool any_lane(bool predicate, Where where);

void cp_async(void* shared, const void* global, Where where);
void cp_async_commit();
void cp_async_wait(int pending_groups);

struct MatrixLoad {
  std::span<std::uint32_t> registers;
  const void* row;
  int step_bytes;
  bool transposed;
};
void ldmatrix(const MatrixLoad& load, Where where);

struct MatrixProduct {
  OperandType type;
  std::span<float> c;
  const std::uint32_t* a;
  const std::uint32_t* b;
};
void mma(const MatrixProduct& product, Where where);

}  // namespace executor
}  // namespace attnparity::simt
