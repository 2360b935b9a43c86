#pragma once

/// What a kernel includes to run both on a GPU (compiled by nvcc) and on a CPU (compiled by the host compiler and
/// linked with the executor). Both sides give these names the same meaning, in namespace attnparity::simt:
///
///   launch<kernel>(Launch, arguments...)   in place of <<<>>>; throws std::runtime_error
///   shared_memory<T>()                     in place of `extern __shared__`; aligned to 16 bytes
///   shuffle_xor(x, lane_mask), any_lane(predicate)
///   cp_async(shared, global), cp_async_commit(), cp_async_wait<pending_groups>()     16 aligned bytes a copy
///   ldmatrix(registers, row, step_bytes), ldmatrix_transposed(...)
///       one ldmatrix.x4 per four registers; the i-th takes this lane's address from row + i * step_bytes
///   mma<T>(c, a, b)        one mma.m16n8k16 per four values of c and two registers of b, all with one a
///   pack<T>(low, high), narrow<T>(x), widen(x), bits_of(x), float_of(bits)
///   exp, exp2, log2, tanh  with the same bits on both sides
///
/// threadIdx, blockIdx, blockDim, gridDim, __syncthreads and __syncwarp keep their CUDA names. All 32 lanes must
/// reach a warp instruction together. ATTNPARITY_SIMT_TARGET is `device` or `host`: as a namespace, it lets one
/// program hold both builds of a file.

#ifdef __CUDACC__
#include "attnparity/simt/device.cuh"
#else
#include "attnparity/simt/host.cuh"
#endif

#include "attnparity/simt/math.cuh"
