// Does for a plugin's call what FlashAttention's flash_api.cpp does for PyTorch's tensors.
#include <attnparity/plugin.h>
#include <cutlass/numeric_types.h>

#include <cmath>
#include <cstdio>
#include <iterator>
#include <vector>

#include "passes.cuh"
#include "static_switch.h"

namespace {

constexpr int row_tile = 128;  // The backward pass pads each sequence's rows of its sums to a multiple of this.
constexpr int merge_tile = 8;  // The rows that a block merges, at a head dim of 64.
constexpr int splits = 3;      // Its API chooses by how busy the GPU would be, and lets a caller say otherwise.

int round_up(int64_t count, int step) { return static_cast<int>((count + step - 1) / step * step); }

int64_t element_count(const ap_tensor& tensor) {
  int64_t count = 1;
  for (int axis = 0; axis < tensor.rank; ++axis) count *= tensor.shape[axis];
  return count;
}

// Device memory that lasts for one call. It is not cleared, as torch.empty's is not.
class Scratch {
 public:
  Scratch() = default;
  Scratch(const Scratch&) = delete;
  ~Scratch() {
    for (void* block : blocks_) cudaFree(block);
  }

  template <typename T>
  T* take(int64_t count) {
    throw_unless_success(cudaMalloc(&blocks_.emplace_back(), count * sizeof(T)));
    return static_cast<T*>(blocks_.back());
  }

 private:
  std::vector<void*> blocks_;
};

struct View {
  void* data;
  int64_t batch_stride, row_stride, head_stride;
};

// Of [B, H, L, D], of packed [tokens, H, D], or of [pages, page size, H, D].
View view_of(const ap_tensor& tensor, bool is_paged = false) {
  const int64_t* stride = tensor.stride_elems;
  const View view = tensor.rank == 3 ? View{tensor.data, 0, stride[0], stride[1]}
                    : is_paged       ? View{tensor.data, stride[0], stride[1], stride[2]}
                                     : View{tensor.data, stride[0], stride[2], stride[1]};
  if (reinterpret_cast<uintptr_t>(view.data) % 16 || (view.batch_stride | view.row_stride | view.head_stride) % 8) {
    throw Unsupported("it loads 16 bytes at a time, so each row must start at a multiple of that");
  }
  return view;
}

#define SET_VIEW(params, name, view)                 \
  do {                                               \
    const View given = view;                         \
    params.name##_ptr = given.data;                  \
    params.name##_batch_stride = given.batch_stride; \
    params.name##_row_stride = given.row_stride;     \
    params.name##_head_stride = given.head_stride;   \
  } while (false)

void set_tensors(flash::Flash_fwd_params& params, const ap_call& call) {
  const bool is_paged = call.block_table.data != nullptr;
  params.is_bf16 = call.q.dtype == AP_BF16;
  params.b = call.batch;
  params.h = call.q.shape[1];
  params.h_k = call.k.shape[is_paged ? 2 : 1];
  params.h_h_k_ratio = params.h / params.h_k;
  params.d = call.q.shape[call.q.rank - 1];
  params.d_rounded = round_up(params.d, 32);
  if (params.d % 8 || (params.d_rounded != 64 && params.d_rounded != 128)) {
    throw Unsupported("it was compiled for head dims of 40 to 64 and 104 to 128, in steps of 8");
  }
  SET_VIEW(params, q, view_of(call.q));
  SET_VIEW(params, k, view_of(call.k, is_paged));
  SET_VIEW(params, v, view_of(call.v, is_paged));
  SET_VIEW(params, o, view_of(call.out));
  params.softmax_lse_ptr = call.lse.data;
}

void set_sequences(flash::Flash_fwd_params& params, const ap_call& call) {
  params.seqlen_q = call.max_q_len;
  params.seqlen_k = call.max_kv_len;
  params.cu_seqlens_q = static_cast<int*>(call.cu_seqlens_q.data);
  params.unpadded_lse = params.cu_seqlens_q != nullptr;
  params.total_q = params.unpadded_lse ? call.q.shape[0] : 0;
  // One field holds either the offsets of packed keys or the lengths in a cache.
  params.is_seqlens_k_cumulative = call.kv_lengths.data == nullptr;
  params.cu_seqlens_k = static_cast<int*>((params.is_seqlens_k_cumulative ? call.cu_seqlens_k : call.kv_lengths).data);
  params.page_block_size = 1;
  if (call.block_table.data) {
    params.block_table = static_cast<int*>(call.block_table.data);
    params.block_table_batch_stride = call.block_table.stride_elems[0];
    params.page_block_size = call.k.shape[1];
    params.seqlen_k = call.block_table.shape[1] * params.page_block_size;
    if (params.page_block_size % 256) throw Unsupported("its pages hold a multiple of 256 keys");
  }
  params.seqlen_q_rounded = round_up(params.seqlen_q, row_tile);
  params.seqlen_k_rounded = round_up(params.seqlen_k, row_tile);
}

void set_scores(flash::Flash_fwd_params& params, const ap_call& call) {
  const bool has_band = call.mask.kind != AP_MASK_NONE;
  params.is_causal = call.mask.kind == AP_MASK_CAUSAL;
  params.window_size_left = params.is_causal ? params.seqlen_k : has_band ? call.mask.before : -1;
  params.window_size_right = has_band ? call.mask.after : -1;
  // Under a softcap, the scale goes inside the tanh and the cap takes its place.
  const auto scale = static_cast<float>(call.scale), cap = static_cast<float>(call.softcap);
  params.softcap = cap > 0 ? scale / cap : 0;
  params.scale_softmax = cap > 0 ? cap : scale;
  params.scale_softmax_log2 = params.scale_softmax * M_LOG2E;
  params.alibi_slopes_ptr = call.alibi_slopes.data;
  params.alibi_slopes_batch_stride = call.alibi_slopes.stride_elems[0];
}

void set_dropout(flash::Flash_fwd_params& params, const ap_call& call, Scratch& scratch) {
  const float kept = 1 - static_cast<float>(call.dropout_p);
  params.p_dropout = kept;
  params.p_dropout_in_uint8_t = static_cast<uint8_t>(kept * 255.0);
  params.rp_dropout = 1 / kept;
  params.scale_softmax_rp_dropout = params.rp_dropout * params.scale_softmax;
  // The forward pass reads the first, and the backward pass the second.
  params.philox_args = {call.dropout_seed, 0};
  params.rng_state = scratch.take<uint64_t>(2);
  throw_unless_success(
      cudaMemcpy(params.rng_state, &params.philox_args, sizeof params.philox_args, cudaMemcpyHostToDevice));
}

template <typename Params>
Params params_of(const ap_call& call, Scratch& scratch) {
  Params params{};
  set_tensors(params, call);
  set_sequences(params, call);
  set_scores(params, call);
  set_dropout(params, call, scratch);
  return params;
}

template <typename Params>
void launch_any(Params& params, cudaStream_t stream) {
  FP16_SWITCH(!params.is_bf16, [&] {
    params.d_rounded == 64 ? launch<elem_type, 64>(params, stream) : launch<elem_type, 128>(params, stream);
  });
}

// parts is [outer, group, inner].
template <typename T>
__global__ void sum_groups(const T* parts, T* sums, int64_t count, int group, int64_t inner) {
  const int64_t at = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (at >= count) return;
  float sum = 0;
  for (int member = 0; member < group; ++member) sum += parts[(at / inner * group + member) * inner + at % inner];
  sums[at] = T(sum);
}

// The kernel writes a dK or dV for each query head, in 16 bits. Its API then sums each group in fp32, as this does.
class HeadGradient {
 public:
  HeadGradient(const ap_tensor& result, int group, Scratch& scratch) : result_(result), parts_(result), group_(group) {
    if (group == 1) return;
    parts_.data = scratch.take<uint16_t>(element_count(result) * group);
    parts_.stride_elems[0] *= group;
  }

  View view() const { return view_of(parts_); }

  void sum(cudaStream_t stream) const {
    if (group_ == 1 || element_count(result_) == 0) return;
    constexpr int threads = 256;
    const int64_t count = element_count(result_), inner = result_.stride_elems[1];
    FP16_SWITCH(result_.dtype == AP_FP16, [&] {
      sum_groups<<<round_up(count, threads) / threads, threads, 0, stream>>>(
          static_cast<const elem_type*>(parts_.data), static_cast<elem_type*>(result_.data), count, group_, inner);
    });
    throw_unless_success(cudaGetLastError());
  }

 private:
  ap_tensor result_, parts_;
  int group_;
};

template <typename Pass>
ap_status run(const ap_call& call, ap_message& message, const Pass& pass) {
  try {
    Scratch scratch;
    pass(scratch, static_cast<cudaStream_t>(call.stream));
    throw_unless_success(cudaDeviceSynchronize());
    return AP_OK;
  } catch (const std::exception& error) {
    std::snprintf(message.text, sizeof message.text, "%s", error.what());
    return dynamic_cast<const Unsupported*>(&error) ? AP_UNSUPPORTED : AP_ERROR;
  }
}

ap_status forward(const ap_call* call, ap_message* message) {
  return run(*call, *message, [&](Scratch& scratch, cudaStream_t stream) {
    auto params = params_of<flash::Flash_fwd_params>(*call, scratch);
    launch_any(params, stream);
  });
}

// The merging kernel writes the LSE in whole tiles. Spare room hides that, as PyTorch's allocator does.
template <bool has_spare_lse>
ap_status forward_in_splits(const ap_call* call, ap_message* message) {
  return run(*call, *message, [&](Scratch& scratch, cudaStream_t stream) {
    auto params = params_of<flash::Flash_fwd_params>(*call, scratch);
    const int64_t rows = element_count(call->lse);
    params.num_splits = splits;
    params.softmax_lseaccum_ptr = scratch.take<float>(splits * rows);
    params.oaccum_ptr = scratch.take<float>(splits * rows * params.d_rounded);
    if (has_spare_lse) params.softmax_lse_ptr = scratch.take<float>(round_up(rows, merge_tile));
    launch_split(params, stream);
    if (!has_spare_lse) return;
    throw_unless_success(
        cudaMemcpy(call->lse.data, params.softmax_lse_ptr, rows * sizeof(float), cudaMemcpyDeviceToDevice));
  });
}

ap_status backward(const ap_call* call, const ap_gradients* gradients, ap_message* message) {
  return run(*call, *message, [&](Scratch& scratch, cudaStream_t stream) {
    auto params = params_of<flash::Flash_bwd_params>(*call, scratch);
    const int64_t rows =
        params.unpadded_lse ? params.total_q + row_tile * params.b : params.b * params.seqlen_q_rounded;
    params.dsoftmax_sum = scratch.take<float>(rows * params.h);
    params.dq_accum_ptr = scratch.take<float>(rows * params.h * params.d_rounded);
    const HeadGradient dk(gradients->dk, params.h_h_k_ratio, scratch), dv(gradients->dv, params.h_h_k_ratio, scratch);
    SET_VIEW(params, do, view_of(gradients->dout));
    SET_VIEW(params, dq, view_of(gradients->dq));
    SET_VIEW(params, dk, dk.view());
    SET_VIEW(params, dv, dv.view());
    launch_any(params, stream);
    dk.sum(stream);
    dv.sum(stream);
  });
}

constexpr uint64_t both_can = AP_CAN_BF16 | AP_CAN_GQA | AP_CAN_UNEQUAL_LENGTHS | AP_CAN_STRIDES |
                              AP_CAN_CAUSAL_BOTTOM_RIGHT | AP_CAN_WINDOW_BOTTOM_RIGHT | AP_CAN_SCALE | AP_CAN_LSE;

ap_backend whole_rows() {
  const uint64_t can = both_can | AP_CAN_FP16 | AP_CAN_SOFTCAP | AP_CAN_ALIBI;
  ap_backend backend{sizeof(ap_backend), AP_CUDA, "flash-attn", can, forward};
  backend.backward = backward;
  backend.features = AP_FEATURE_PACKED | AP_FEATURE_DROPOUT_SEED;
  return backend;
}

ap_backend split_rows(const char* name, decltype(ap_backend::forward) pass) {
  ap_backend backend{sizeof(ap_backend), AP_CUDA, name, both_can, pass};
  backend.features = AP_FEATURE_PAGED | AP_FEATURE_KV_LENGTHS;
  return backend;
}

}  // namespace

const ap_plugin* attnparity_plugin() {
  static const ap_backend whole = whole_rows();
  static const ap_backend split = split_rows("flash-attn-split", forward_in_splits<false>);
  static const ap_backend spare = split_rows("flash-attn-split-spare-lse", forward_in_splits<true>);
  static const ap_backend* const backends[] = {&whole, &split, &spare};
  static const ap_plugin plugin{AP_ABI_VERSION, sizeof(ap_plugin), std::size(backends), backends};
  return &plugin;
}
