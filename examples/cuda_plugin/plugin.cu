// Offers the kernel to attnparity. nvcc builds this file for a GPU, and the C++ compiler for the host executor.

#include <attnparity/plugin.h>

#include <cstdio>
#include <exception>

#include "kernel.cuh"

namespace my_attention {
namespace {

void launch(const ap_call& call) {
  const Arguments arguments{.q = call.q,
                            .k = call.k,
                            .v = call.v,
                            .out = call.out,
                            .scale = static_cast<float>(call.scale),
                            .diagonal = call.mask.diagonal,
                            .before = call.mask.before,
                            .after = call.mask.after};
  const simt::Launch config{
      .blocks = {(call.q.shape[2] + block_queries - 1) / block_queries, call.q.shape[1], call.q.shape[0]},
      .threads = {block_queries},
      .shared_bytes = sizeof(float) * tile_keys * (call.k.shape[3] + call.v.shape[3])};
  if (call.q.dtype == AP_BF16) {
    simt::launch<attend<simt::Bf16>>(config, arguments);
  } else {
    simt::launch<attend<simt::Fp16>>(config, arguments);
  }
}

ap_status forward(const ap_call* call, ap_message* message) {
  if (call->q.shape[3] > max_dim || call->v.shape[3] > max_dim) {
    std::snprintf(message->text, sizeof message->text, "head dims go up to %d", max_dim);
    return AP_UNSUPPORTED;
  }
  try {
    launch(*call);
    return AP_OK;
  } catch (const std::exception& error) {
    std::snprintf(message->text, sizeof message->text, "%s", error.what());
    return AP_ERROR;
  }
}

#ifdef __CUDACC__
constexpr ap_device device = AP_CUDA;
#else
constexpr ap_device device = AP_HOST;
#endif

const ap_backend backend{
    .struct_size = sizeof(ap_backend),
    .device = device,
    .name = "my-attention",
    .capabilities = AP_CAN_BF16 | AP_CAN_FP16 | AP_CAN_GQA | AP_CAN_UNEQUAL_LENGTHS | AP_CAN_UNEQUAL_DIMS |
                    AP_CAN_STRIDES | AP_CAN_SCALE | AP_CAN_CAUSAL_TOP_LEFT | AP_CAN_CAUSAL_BOTTOM_RIGHT |
                    AP_CAN_WINDOW_TOP_LEFT | AP_CAN_WINDOW_BOTTOM_RIGHT,
    .forward = forward,
    .profile = "exact",  // Only the output is rounded.
};

}  // namespace
}  // namespace my_attention

const ap_plugin* attnparity_plugin() {
  static const ap_backend* const backends[] = {&my_attention::backend};
  static const ap_plugin plugin{AP_ABI_VERSION, sizeof(ap_plugin), 1, backends};
  return &plugin;
}
