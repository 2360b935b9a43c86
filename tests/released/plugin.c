/* A plugin as a user of ABI 1 wrote it: fp32 attention in fp64, with a causal or dense mask, the LSE and gradients. */

#include <attnparity/plugin.h>
#include <math.h>
#include <string.h>

static float* row(const ap_tensor* x, int64_t b, int64_t h, int64_t i) {
  return (float*)x->data + b * x->stride_elems[0] + h * x->stride_elems[1] + i * x->stride_elems[2];
}

static double dot(const float* x, const float* y, int64_t size) {
  double sum = 0;
  for (int64_t c = 0; c < size; ++c) sum += (double)x[c] * y[c];
  return sum;
}

static int sees(const ap_mask* mask, int64_t b, int64_t h, int64_t i, int64_t j) {
  if (mask->kind != AP_MASK_DENSE) return j - (i + mask->diagonal) <= mask->after;
  const int64_t* strides = mask->dense.stride_elems;
  return ((const uint8_t*)mask->dense.data)[b * strides[0] + h * strides[1] + i * strides[2] + j * strides[3]];
}

/* Fills p with one query's weights, and returns its LSE. */
static double weigh(const ap_call* call, int64_t b, int64_t h, int64_t i, double* p) {
  const int64_t keys = call->k.shape[2];
  double top = -INFINITY;
  double sum = 0;
  for (int64_t j = 0; j < keys; ++j) {
    const double score = call->scale * dot(row(&call->q, b, h, i), row(&call->k, b, h, j), call->q.shape[3]);
    p[j] = sees(&call->mask, b, h, i, j) ? score : -INFINITY;
    top = fmax(top, p[j]);
  }
  for (int64_t j = 0; j < keys; ++j) sum += p[j] = p[j] == -INFINITY ? 0 : exp(p[j] - top);
  for (int64_t j = 0; j < keys && sum > 0; ++j) p[j] /= sum;
  return top + log(sum);
}

static ap_status forward(const ap_call* call, ap_message* message) {
  const int64_t* shape = call->out.shape;
  if (call->q.shape[3] > 64) {
    strcpy(message->text, "the head dim must be at most 64");
    return AP_UNSUPPORTED;
  }
  double p[call->k.shape[2]];
  for (int64_t at = 0; at < shape[0] * shape[1] * shape[2]; ++at) {
    const int64_t b = at / shape[2] / shape[1], h = at / shape[2] % shape[1], i = at % shape[2];
    *row(&call->lse, b, h, i) = (float)weigh(call, b, h, i, p);
    for (int64_t c = 0; c < shape[3]; ++c) {
      double sum = 0;
      for (int64_t j = 0; j < call->k.shape[2]; ++j) sum += p[j] * row(&call->v, b, h, j)[c];
      row(&call->out, b, h, i)[c] = (float)sum;
    }
  }
  return AP_OK;
}

static void add(float* to, double factor, const float* from, int64_t size) {
  for (int64_t c = 0; c < size; ++c) to[c] = (float)(to[c] + factor * from[c]);
}

static void clear(const ap_tensor* x) { memset(x->data, 0, x->shape[0] * x->stride_elems[0] * sizeof(float)); }

static ap_status backward(const ap_call* call, const ap_gradients* grads, ap_message* message) {
  const int64_t* shape = call->q.shape;
  double p[call->k.shape[2]];
  (void)message;
  clear(&grads->dq);
  clear(&grads->dk);
  clear(&grads->dv);
  for (int64_t at = 0; at < shape[0] * shape[1] * shape[2]; ++at) {
    const int64_t b = at / shape[2] / shape[1], h = at / shape[2] % shape[1], i = at % shape[2];
    const float* dout = row(&grads->dout, b, h, i);
    const double delta = dot(dout, row(&call->out, b, h, i), shape[3]);
    weigh(call, b, h, i, p);
    for (int64_t j = 0; j < call->k.shape[2]; ++j) {
      const double ds = call->scale * p[j] * (dot(dout, row(&call->v, b, h, j), shape[3]) - delta);
      add(row(&grads->dq, b, h, i), ds, row(&call->k, b, h, j), shape[3]);
      add(row(&grads->dk, b, h, j), ds, row(&call->q, b, h, i), shape[3]);
      add(row(&grads->dv, b, h, j), p[j], dout, shape[3]);
    }
  }
  return AP_OK;
}

static const ap_backend backend = {
    .struct_size = sizeof(ap_backend),
    .device = AP_HOST,
    .name = "my-kernel",
    .capabilities = AP_CAN_FP32 | AP_CAN_UNEQUAL_LENGTHS | AP_CAN_CAUSAL_BOTTOM_RIGHT | AP_CAN_DENSE_MASK |
                    AP_CAN_SCALE | AP_CAN_LSE,
    .forward = forward,
    .profile = "exact",
    .modelled_architecture = "sm80",
    .backward = backward,
};

const ap_plugin* attnparity_plugin(void) {
  static const ap_backend* const backends[] = {&backend};
  static const ap_plugin plugin = {AP_ABI_VERSION, sizeof(ap_plugin), 1, backends};
  return &plugin;
}
