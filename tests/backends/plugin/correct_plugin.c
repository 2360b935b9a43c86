/* Attention as <attnparity/plugin.h> describes it, for fp32 and fp64, under several sets of capabilities. */

#include <attnparity/plugin.h>
#include <float.h>
#include <math.h>
#include <stddef.h>

static int64_t offset(const ap_tensor* tensor, int64_t a, int64_t b, int64_t c, int64_t d) {
  const int64_t* stride = tensor->stride_elems;
  return a * stride[0] + b * stride[1] + c * stride[2] + d * stride[3];
}

static double get(const ap_tensor* tensor, int64_t a, int64_t b, int64_t c, int64_t d) {
  const int64_t at = offset(tensor, a, b, c, d);
  return tensor->dtype == AP_FP64 ? ((const double*)tensor->data)[at] : ((const float*)tensor->data)[at];
}

static void put(const ap_tensor* tensor, int64_t at, double value) {
  if (tensor->dtype == AP_FP64) ((double*)tensor->data)[at] = value;
  if (tensor->dtype == AP_FP32) ((float*)tensor->data)[at] = (float)value;
}

static int in_blocks(const ap_mask* mask, int64_t b, int64_t h, int64_t i, int64_t j) {
  const int64_t* row = (const int64_t*)mask->row_begin.data + offset(&mask->row_begin, b, h, i / mask->tile, 0);
  for (int64_t n = row[0]; n < row[1]; ++n) {
    const int32_t* block = (const int32_t*)mask->blocks.data + 2 * n;
    if (block[0] != j / mask->tile) continue;
    if (block[1] < 0) return 1;
    const int64_t word = offset(&mask->bitmaps, block[1], i % mask->tile, j % mask->tile / 64, 0);
    return (int)(((const uint64_t*)mask->bitmaps.data)[word] >> (j % 64) & 1);
  }
  return 0;
}

static int visible(const ap_mask* mask, int64_t b, int64_t h, int64_t i, int64_t j) {
  if (mask->kind == AP_MASK_DENSE) return ((const uint8_t*)mask->dense.data)[offset(&mask->dense, b, h, i, j)];
  if (mask->kind == AP_MASK_BLOCKS) return in_blocks(mask, b, h, i, j);
  return -mask->before <= j - (i + mask->diagonal) && j - (i + mask->diagonal) <= mask->after;
}

static double score(const ap_call* call, int64_t b, int64_t h, int64_t kv_head, int64_t i, int64_t j) {
  double s = 0;
  for (int64_t d = 0; d < call->q.shape[3]; ++d) s += get(&call->q, b, h, i, d) * get(&call->k, b, kv_head, j, d);
  s *= call->scale;
  if (call->softcap > 0) s = call->softcap * tanh(s / call->softcap);
  if (call->bias.data) s += get(&call->bias, b, h, i, j);
  const double distance = fabs((double)(i + call->k.shape[2] - call->q.shape[2] - j));
  return call->alibi_slopes.data ? s - get(&call->alibi_slopes, b, h, 0, 0) * distance : s;
}

enum { most_value_dims = 64 };

static void attend_row(const ap_call* call, int64_t b, int64_t h, int64_t i) {
  const int64_t kv_head = h / (call->q.shape[1] / call->k.shape[1]);
  const double sink = call->sinks.data ? get(&call->sinks, h, 0, 0, 0) : -INFINITY;
  double top = fmax(sink, -DBL_MAX);
  for (int64_t j = 0; j < call->k.shape[2]; ++j) {
    if (visible(&call->mask, b, h, i, j)) top = fmax(top, score(call, b, h, kv_head, i, j));
  }
  double sum = exp(sink - top);
  double out[most_value_dims] = {0};
  for (int64_t j = 0; j < call->k.shape[2]; ++j) {
    if (!visible(&call->mask, b, h, i, j)) continue;
    const double weight = exp(score(call, b, h, kv_head, i, j) - top);
    sum += weight;
    for (int64_t d = 0; d < call->v.shape[3]; ++d) out[d] += weight * get(&call->v, b, kv_head, j, d);
  }
  for (int64_t d = 0; d < call->v.shape[3]; ++d) {
    put(&call->out, offset(&call->out, b, h, i, d), sum > 0 ? out[d] / sum : 0);
  }
  if (call->lse.data) put(&call->lse, offset(&call->lse, b, h, i, 0), top + log(sum));
}

static ap_status forward(const ap_call* call, ap_message* message) {
  if (call->v.shape[3] > most_value_dims) return AP_UNSUPPORTED;
  if ((call->device == AP_CUDA) != (call->stream != NULL)) return AP_ERROR;
  for (int64_t b = 0; b < call->q.shape[0]; ++b) {
    for (int64_t h = 0; h < call->q.shape[1]; ++h) {
      for (int64_t i = 0; i < call->q.shape[2]; ++i) attend_row(call, b, h, i);
    }
  }
  return AP_OK;
}

static void add(const ap_tensor* tensor, int64_t b, int64_t h, int64_t i, int64_t d, double value) {
  put(tensor, offset(tensor, b, h, i, d), get(tensor, b, h, i, d) + value);
}

static void clear(const ap_tensor* tensor) {
  for (int64_t at = 0; at < tensor->shape[0] * tensor->stride_elems[0]; ++at) put(tensor, at, 0);
}

/* From the stored output and LSE. */
static void differentiate_row(const ap_call* call, const ap_gradients* gradients, int64_t b, int64_t h, int64_t i) {
  const int64_t kv_head = h / (call->q.shape[1] / call->k.shape[1]);
  for (int64_t j = 0; j < call->k.shape[2]; ++j) {
    if (!visible(&call->mask, b, h, i, j)) continue;
    const double weight = exp(score(call, b, h, kv_head, i, j) - get(&call->lse, b, h, i, 0));
    double ds = 0;
    for (int64_t d = 0; d < call->v.shape[3]; ++d) {
      const double weighted = weight * get(&gradients->dout, b, h, i, d);
      ds += call->scale * weighted * (get(&call->v, b, kv_head, j, d) - get(&call->out, b, h, i, d));
      add(&gradients->dv, b, kv_head, j, d, weighted);
    }
    for (int64_t d = 0; d < call->q.shape[3]; ++d) {
      add(&gradients->dq, b, h, i, d, ds * get(&call->k, b, kv_head, j, d));
      add(&gradients->dk, b, kv_head, j, d, ds * get(&call->q, b, h, i, d));
    }
  }
}

static ap_status backward(const ap_call* call, const ap_gradients* gradients, ap_message* message) {
  if (call->softcap > 0 || !call->lse.data) return AP_UNSUPPORTED;
  clear(&gradients->dq);
  clear(&gradients->dk);
  clear(&gradients->dv);
  for (int64_t row = 0; row < call->q.shape[0] * call->q.shape[1]; ++row) {
    for (int64_t i = 0; i < call->q.shape[2]; ++i) {
      differentiate_row(call, gradients, row / call->q.shape[1], row % call->q.shape[1], i);
    }
  }
  return AP_OK;
}

#define EVERYTHING (~(AP_CAN_BF16 | AP_CAN_FP16))
#define BANDS \
  (AP_CAN_CAUSAL_TOP_LEFT | AP_CAN_CAUSAL_BOTTOM_RIGHT | AP_CAN_WINDOW_TOP_LEFT | AP_CAN_WINDOW_BOTTOM_RIGHT)
#define BACKEND(size, where, called, can)                                                                \
  .struct_size = (size), .device = (where), .name = (called), .capabilities = (can), .forward = forward, \
  .backward = backward

static const ap_backend bands = {BACKEND(sizeof(ap_backend), AP_HOST, "bands", EVERYTHING), .profile = "exact"};
static const ap_backend bands_on_gpu = {BACKEND(sizeof(ap_backend), AP_CUDA, "bands", EVERYTHING)};
static const ap_backend blocks = {BACKEND(sizeof(ap_backend), AP_HOST, "blocks", EVERYTHING & ~BANDS),
                                  .modelled_architecture = "sm90"};
static const ap_backend dense = {
    BACKEND(sizeof(ap_backend), AP_HOST, "dense", EVERYTHING & ~BANDS & ~AP_CAN_BLOCK_MASK)};
static const ap_backend gpu_only = {BACKEND(sizeof(ap_backend), AP_CUDA, "gpu-only", EVERYTHING)};
/* As if built with a header whose struct ended before `profile`. */
static const ap_backend older = {BACKEND(offsetof(ap_backend, profile), AP_HOST, "older", AP_CAN_FP32),
                                 .profile = "must not be read"};
/* As if built with one whose struct goes on. */
static const struct {
  ap_backend known;
  int64_t unknown[8];
} newer = {{BACKEND(sizeof newer, AP_HOST, "newer", AP_CAN_FP32)}, {-1, -1, -1, -1, -1, -1, -1, -1}};

const ap_plugin* attnparity_plugin(void) {
  static const ap_backend* const backends[] = {&bands, &bands_on_gpu, &blocks, &dense, &gpu_only, &older, &newer.known};
  static const ap_plugin plugin = {AP_ABI_VERSION, sizeof(ap_plugin), 7, backends};
  return &plugin;
}
