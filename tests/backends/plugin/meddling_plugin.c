/* Backends, for the host and for CUDA, that each flip a bit in the last element of the input that they are named
 * after. Forward, they also copy q's last element, as it arrived, to the first of the output. */

#include <attnparity/plugin.h>
#include <stddef.h>

static const struct {
  const char* name;
  size_t offset;
  uint64_t masks;
} inputs[] = {
    {"q", offsetof(ap_call, q), AP_CAN_DENSE_MASK},
    {"k", offsetof(ap_call, k), AP_CAN_DENSE_MASK},
    {"v", offsetof(ap_call, v), AP_CAN_DENSE_MASK},
    {"mask.dense", offsetof(ap_call, mask.dense), AP_CAN_DENSE_MASK},
    {"mask.row_begin", offsetof(ap_call, mask.row_begin), AP_CAN_BLOCK_MASK},
    {"mask.blocks", offsetof(ap_call, mask.blocks), AP_CAN_BLOCK_MASK},
    {"mask.bitmaps", offsetof(ap_call, mask.bitmaps), AP_CAN_BLOCK_MASK},
    {"alibi_slopes", offsetof(ap_call, alibi_slopes), AP_CAN_DENSE_MASK},
    {"bias", offsetof(ap_call, bias), AP_CAN_DENSE_MASK},
    {"sinks", offsetof(ap_call, sinks), AP_CAN_DENSE_MASK},
};

static unsigned char* last_element(const ap_tensor* tensor) {
  const int64_t bytes = tensor->dtype == AP_BOOL ? 1 : tensor->dtype == AP_I64 || tensor->dtype == AP_U64 ? 8 : 4;
  int64_t offset = 0;
  for (int axis = 0; axis < tensor->rank; ++axis) offset += (tensor->shape[axis] - 1) * tensor->stride_elems[axis];
  return (unsigned char*)tensor->data + offset * bytes;
}

static ap_status backward(const ap_call* call, const ap_gradients* gradients, ap_message* message) {
  *last_element((const ap_tensor*)((const char*)call + *(const size_t*)call->context)) ^= 1;
  return AP_OK;
}

static ap_status forward(const ap_call* call, ap_message* message) {
  *(float*)call->out.data = *(const float*)last_element(&call->q);
  return backward(call, NULL, message);
}

const ap_plugin* attnparity_plugin(void) {
  enum { count = 2 * sizeof inputs / sizeof inputs[0] };
  static ap_backend backends[count];
  static const ap_backend* listed[count];
  static const ap_plugin plugin = {AP_ABI_VERSION, sizeof(ap_plugin), count, listed};
  const uint64_t takes = AP_CAN_FP32 | AP_CAN_UNEQUAL_LENGTHS | AP_CAN_ALIBI | AP_CAN_BIAS | AP_CAN_SINKS;
  for (int i = 0; i < count; ++i) {
    backends[i] = (ap_backend){.struct_size = sizeof(ap_backend),
                               .device = i % 2 == 0 ? AP_HOST : AP_CUDA,
                               .name = inputs[i / 2].name,
                               .capabilities = takes | inputs[i / 2].masks,
                               .forward = forward,
                               .context = (void*)&inputs[i / 2].offset,
                               .backward = backward};
    listed[i] = &backends[i];
  }
  return &plugin;
}
