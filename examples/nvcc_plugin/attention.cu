// A tensor-core attention kernel in plain CUDA, for fp16 and heads of 64 channels, offered as a plugin.
// A block of four warps takes 64 queries of one head. Tiles of K and V pass through shared memory, and the next pair
// loads while this one is used.

#include <attnparity/plugin.h>
#include <cuda_fp16.h>

#include <cstdio>

namespace {

constexpr int dim = 64;
constexpr int tile = 64;        // Queries of a block, and keys of a step.
constexpr int pitch = dim + 8;  // Of a row in shared memory. The padding keeps ldmatrix free of bank conflicts.
constexpr int threads = 128;

struct Operand {
  const half* data;
  int64_t batch_stride, head_stride, row_stride;
  int rows;
};

struct Arguments {
  Operand q, k, v;
  half* out;
  int heads_per_kv_head;
  int last_offset;  // Query i sees key j where j <= i + last_offset.
  float scale_log2e;
};

using Tile = half[tile][pitch];

__device__ unsigned shared_address(const void* pointer) { return __cvta_generic_to_shared(pointer); }

/// Rows past the operand's end become 0.
__device__ void start_load(Tile& target, const Operand& from, int head, int first_row) {
  const half* rows = from.data + blockIdx.z * from.batch_stride + head * from.head_stride;
  for (int piece = threadIdx.x; piece < tile * dim / 8; piece += threads) {
    const int row = piece / 8, column = piece % 8 * 8;
    const bool exists = first_row + row < from.rows;
    const half* source = exists ? rows + (first_row + row) * from.row_stride + column : rows;
    const unsigned place = shared_address(&target[row][column]);
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(place), "l"(source), "r"(exists ? 16 : 0));
  }
  asm volatile("cp.async.commit_group;");
}

/// The four 8 x 8 matrices of the 16 x 16 square at (row, column), down the left side first.
template <bool transposed>
__device__ void load_square(unsigned (&r)[4], const Tile& from, int row, int column) {
  const unsigned place = shared_address(&from[row + threadIdx.x % 16][column + threadIdx.x % 32 / 16 * 8]);
  if (transposed) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3])
                 : "r"(place));
  } else {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3])
                 : "r"(place));
  }
}

__device__ void mma(float (&c)[4], const unsigned (&a)[4], unsigned b0, unsigned b1) {
  asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, "
      "%3};"
      : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

__device__ unsigned pack(float low, float high) {
  const half2 pair = __floats2half2_rn(low, high);
  return *reinterpret_cast<const unsigned*>(&pair);
}

/// A thread holds two columns in every eight of two rows, which are eight apart: element [n][2 * row + column].
struct Softmax {
  float out[dim / 8][4] = {};
  float maximum[2] = {-INFINITY, -INFINITY};
  float sum[2] = {};

  /// Turns one row's scores into weights.
  __device__ void weigh(float (&scores)[tile / 8][4], int row, float scale_log2e) {
    float highest = maximum[row];
    for (auto& s : scores) highest = fmaxf(highest, fmaxf(s[2 * row], s[2 * row + 1]));
    for (int lane = 1; lane < 4; lane *= 2) highest = fmaxf(highest, __shfl_xor_sync(~0U, highest, lane));
    const float shift = highest == -INFINITY ? 0 : highest;
    const float rescale = exp2f((maximum[row] - shift) * scale_log2e);
    maximum[row] = highest;
    sum[row] *= rescale;
    for (int i = 2 * row; i < 2 * row + 2; ++i) {
      for (auto& o : out) o[i] *= rescale;
      for (auto& s : scores) sum[row] += s[i] = exp2f((s[i] - shift) * scale_log2e);
    }
  }

  __device__ void add(const float (&weights)[tile / 8][4], const Tile& v) {
#pragma unroll
    for (int key = 0; key < tile; key += 16) {
      const float *left = weights[key / 8], *right = weights[key / 8 + 1];
      const unsigned a[4] = {pack(left[0], left[1]), pack(left[2], left[3]), pack(right[0], right[1]),
                             pack(right[2], right[3])};
#pragma unroll
      for (int channel = 0; channel < dim; channel += 16) {
        unsigned b[4];
        load_square<true>(b, v, key, channel);
        mma(out[channel / 8], a, b[0], b[1]);
        mma(out[channel / 8 + 1], a, b[2], b[3]);
      }
    }
  }
};

__device__ void multiply(float (&scores)[tile / 8][4], const Tile& q, const Tile& k) {
  for (int channel = 0; channel < dim; channel += 16) {
    unsigned a[4], b[4];
    load_square<false>(a, q, threadIdx.x / 32 * 16, channel);
#pragma unroll
    for (int key = 0; key < tile; key += 16) {
      load_square<false>(b, k, key, channel);
      mma(scores[key / 8], a, b[0], b[2]);
      mma(scores[key / 8 + 1], a, b[1], b[3]);
    }
  }
}

__global__ void __launch_bounds__(threads) attend(Arguments a) {
  __shared__ __align__(16) Tile q, k[2], v[2];
  const int kv_head = blockIdx.y / a.heads_per_kv_head;
  const int first_query = blockIdx.x * tile;
  const int query = first_query + threadIdx.x / 32 * 16 + threadIdx.x % 32 / 4;  // And the eighth after it.
  const int column = threadIdx.x % 4 * 2;
  const int key_end = min(a.k.rows, first_query + tile + a.last_offset);
  Softmax softmax;

  for (int first_key = -tile, stage = 1; first_key < key_end; first_key += tile, stage ^= 1) {
    asm volatile("cp.async.wait_group 0;" ::: "memory");
    __syncthreads();  // This stage has arrived, and every warp is done with the other.
    if (first_key + tile < key_end) {
      if (first_key < 0) start_load(q, a.q, blockIdx.y, first_query);
      start_load(k[stage ^ 1], a.k, kv_head, first_key + tile);
      start_load(v[stage ^ 1], a.v, kv_head, first_key + tile);
    }
    if (first_key < 0) continue;  // The first step only loads.

    float scores[tile / 8][4] = {};
    multiply(scores, q, k[stage]);
#pragma unroll
    for (int i = 0; i < tile / 2; ++i) {
      const int key = first_key + i / 4 * 8 + column + i % 2;
      if (key >= a.k.rows || key > query + i % 4 / 2 * 8 + a.last_offset) scores[i / 4][i % 4] = -INFINITY;
    }
    softmax.weigh(scores, 0, a.scale_log2e);
    softmax.weigh(scores, 1, a.scale_log2e);
    softmax.add(scores, v[stage]);
  }

#pragma unroll
  for (int row = 0; row < 2; ++row) {
    float sum = softmax.sum[row];
    for (int lane = 1; lane < 4; lane *= 2) sum += __shfl_xor_sync(~0U, sum, lane);
    if (query + 8 * row >= a.q.rows) continue;
    const float factor = sum > 0 ? 1 / sum : 0;
    half* out = a.out + ((int64_t{blockIdx.z} * gridDim.y + blockIdx.y) * a.q.rows + query + 8 * row) * dim + column;
#pragma unroll
    for (int n = 0; n < dim / 8; ++n) {
      const float* pair = &softmax.out[n][2 * row];
      *reinterpret_cast<unsigned*>(out + 8 * n) = pack(pair[0] * factor, pair[1] * factor);
    }
  }
}

Operand operand_of(const ap_tensor& tensor) {
  const int64_t* stride = tensor.stride_elems;
  return {static_cast<const half*>(tensor.data), stride[0], stride[1], stride[2], static_cast<int>(tensor.shape[2])};
}

ap_status forward(const ap_call* call, ap_message* message) {
  for (const ap_tensor* tensor : {&call->q, &call->k, &call->v}) {
    const int64_t* stride = tensor->stride_elems;
    if (tensor->shape[3] == dim && (stride[0] | stride[1] | stride[2]) % 8 == 0) continue;
    std::snprintf(message->text, sizeof message->text, "it takes rows of %d channels, aligned to 16 bytes", dim);
    return AP_UNSUPPORTED;
  }
  const int64_t* shape = call->q.shape;
  const Arguments arguments{operand_of(call->q),
                            operand_of(call->k),
                            operand_of(call->v),
                            static_cast<half*>(call->out.data),
                            static_cast<int>(shape[1] / call->k.shape[1]),
                            static_cast<int>(call->mask.diagonal + call->mask.after),
                            static_cast<float>(M_LOG2E * call->scale)};
  const dim3 blocks((shape[2] + tile - 1) / tile, shape[1], shape[0]);
  attend<<<blocks, threads, 0, static_cast<cudaStream_t>(call->stream)>>>(arguments);
  const cudaError_t status = cudaGetLastError();
  std::snprintf(message->text, sizeof message->text, "%s", cudaGetErrorString(status));
  return status == cudaSuccess ? AP_OK : AP_ERROR;
}

const ap_backend backend{sizeof(ap_backend), AP_CUDA, "my-attention",
                         AP_CAN_FP16 | AP_CAN_GQA | AP_CAN_UNEQUAL_LENGTHS | AP_CAN_STRIDES | AP_CAN_CAUSAL_TOP_LEFT |
                             AP_CAN_CAUSAL_BOTTOM_RIGHT,
                         forward};

}  // namespace

const ap_plugin* attnparity_plugin() {
  static const ap_backend* const backends[] = {&backend};
  static const ap_plugin plugin{AP_ABI_VERSION, sizeof(ap_plugin), 1, backends};
  return &plugin;
}
