/* Attention in fp64 with every feature of <attnparity/plugin.h>, under bands or a dense mask. The backends after the
 * first few each have the one fault that they are named after. */

#include <attnparity/plugin.h>
#include <float.h>
#include <math.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>

static int has(const ap_call* call, const char* fault) { return strcmp(call->context, fault) == 0; }

static double decode(unsigned bits, int exponent_bits, int fraction_bits) {
  const int top = (1 << exponent_bits) - 1;
  const int exponent = (int)(bits >> fraction_bits) & top;
  const int fraction = (int)bits & ((1 << fraction_bits) - 1);
  if (exponent == top && (exponent_bits != 4 || fraction == 7)) return NAN;
  const int significand = exponent ? fraction + (1 << fraction_bits) : fraction;
  const double size = ldexp(significand, (exponent ? exponent : 1) - top / 2 - fraction_bits);
  return bits >> (exponent_bits + fraction_bits) ? -size : size;
}

static uint16_t encode(double x, int exponent_bits, int fraction_bits) {
  if (!isfinite(x)) return 0x7FFF;
  const int least = 2 - (1 << (exponent_bits - 1));
  const int exponent = fabs(x) < ldexp(1, least) ? least : ilogb(x);
  const int significand = (int)nearbyint(ldexp(fabs(x), fraction_bits - exponent));
  return (uint16_t)((x < 0 ? 0x8000 : 0) + ((exponent - least) << fraction_bits) + significand);
}

static double get(const ap_tensor* x, int64_t at) {
  if (x->dtype == AP_BF16) return decode(((const uint16_t*)x->data)[at], 8, 7);
  if (x->dtype == AP_FP16) return decode(((const uint16_t*)x->data)[at], 5, 10);
  if (x->dtype == AP_E4M3) return decode(((const uint8_t*)x->data)[at], 4, 3);
  if (x->dtype == AP_E5M2) return decode(((const uint8_t*)x->data)[at], 5, 2);
  if (x->dtype == AP_I8 || x->dtype == AP_BOOL) return ((const int8_t*)x->data)[at];
  return ((const float*)x->data)[at];
}

static void put(const ap_tensor* x, int64_t at, double value) {
  if (x->dtype == AP_BF16) ((uint16_t*)x->data)[at] = encode(value, 8, 7);
  if (x->dtype == AP_FP16) ((uint16_t*)x->data)[at] = encode(value, 5, 10);
  if (x->dtype == AP_FP32) ((float*)x->data)[at] = (float)value;
}

static int32_t* entries(const ap_tensor* table) { return table->data; }

static int64_t offset(const ap_tensor* x, int64_t a, int64_t b, int64_t c, int64_t d) {
  return a * x->stride_elems[0] + b * x->stride_elems[1] + c * x->stride_elems[2] + d * x->stride_elems[3];
}

/* Of a token's first channel, in a tensor that is packed or dense. */
static int64_t row_of(const ap_tensor* x, const ap_tensor* starts, int64_t b, int64_t h, int64_t token) {
  return starts->data ? offset(x, entries(starts)[b] + token, h, 0, 0) : offset(x, b, h, token, 0);
}

static int64_t length_of(const ap_tensor* starts, int64_t b, int64_t otherwise) {
  return starts->data ? entries(starts)[b + 1] - entries(starts)[b] : otherwise;
}

enum { most_dims = 64, most_keys = 1024 };
typedef double Row[most_dims];

/* One KV head of one sequence. */
typedef struct Head {
  const ap_call* call;
  int64_t b, kv_head, kv_heads, queries, keys;
  Row k[most_keys], v[most_keys], dk[most_keys], dv[most_keys];
} Head;

static int ascending(const void* a, const void* b) { return *(const int32_t*)a - *(const int32_t*)b; }

static int64_t key_row(const Head* head, const ap_tensor* x, int64_t j) {
  const ap_call* call = head->call;
  if (!call->block_table.data) return row_of(x, &call->cu_seqlens_k, head->b, head->kv_head, j);
  const int32_t* pages = entries(&call->block_table) + head->b * call->block_table.shape[1];
  int32_t sorted[most_keys];
  if (has(call, "sorts-pages")) {
    const size_t count = (head->keys + x->shape[1] - 1) / x->shape[1];
    qsort(memcpy(sorted, pages, count * sizeof *pages), count, sizeof *pages, ascending);
    pages = sorted;
  }
  const int64_t at = offset(x, pages[j / x->shape[1]], j % x->shape[1], head->kv_head, 0);
  return has(call, "32-bit-offset") ? at & INT32_MAX : at;
}

static void load(const Head* head, const ap_tensor* x, const ap_tensor* descale, int64_t at, Row row) {
  const double factor = descale && descale->data ? get(descale, head->b * head->kv_heads + head->kv_head) : 1;
  for (int d = 0; d < most_dims; ++d) {
    row[d] = d < x->shape[x->rank - 1] ? factor * get(x, at + d * x->stride_elems[x->rank - 1]) : 0;
  }
}

static void store(const ap_tensor* x, int64_t at, const Row row) {
  for (int d = 0; d < x->shape[x->rank - 1]; ++d) put(x, at + d, row[d]);
}

static double dot(const Row x, const Row y) {
  double sum = 0;
  for (int d = 0; d < most_dims; ++d) sum += x[d] * y[d];
  return sum;
}

static void add(Row sum, double weight, const Row x) {
  for (int d = 0; d < most_dims; ++d) sum[d] += weight * x[d];
}

static double score(const Head* head, int64_t h, int64_t i, int64_t j, const Row q) {
  const ap_call* call = head->call;
  const ap_mask* mask = &call->mask;
  const int64_t last_diagonal = head->keys - head->queries;
  const int64_t ahead = j - i - (call->alignment == AP_BOTTOM_RIGHT ? last_diagonal : 0);
  const int sees = mask->kind == AP_MASK_DENSE ? get(&mask->dense, offset(&mask->dense, head->b, h, i, j)) != 0
                                               : -mask->before <= ahead && ahead <= mask->after;
  if (!sees) return -INFINITY;
  double s = call->scale * dot(q, head->k[j]);
  if (call->softcap > 0) s = call->softcap * tanh(s / call->softcap);
  if (!call->alibi_slopes.data) return s;
  return s - get(&call->alibi_slopes, head->b * call->q.shape[1] + h) * fabs((double)(i + last_diagonal - j));
}

/* What dropout multiplies a weight by. */
static double kept(const Head* head, int64_t h, int64_t i, int64_t j) {
  const ap_call* call = head->call;
  if (call->dropout_p == 0) return 1;
  const double factor = 1 / (1 - call->dropout_p);
  if (call->dropout_mask.data) return factor * get(&call->dropout_mask, offset(&call->dropout_mask, head->b, h, i, j));
  uint64_t x = call->dropout_seed + ((head->b * call->q.shape[1] + h) * call->max_q_len + i) * call->max_kv_len + j;
  for (int round = 0; round < 4; ++round) x = (x ^ x >> 29) * UINT64_C(0x9E3779B97F4A7C15);
  return ldexp((double)x, -64) < call->dropout_p ? 0 : factor;
}

/* Without `gradients`, the forward pass. */
static void run_row(Head* head, const ap_gradients* gradients, int64_t h, int64_t i) {
  const ap_call* call = head->call;
  const ap_tensor* starts = &call->cu_seqlens_q;
  const int64_t lse_at =
      starts->data ? offset(&call->lse, h, entries(starts)[head->b] + i, 0, 0) : offset(&call->lse, head->b, h, i, 0);
  const int64_t out_at = row_of(&call->out, starts, head->b, h, i);
  Row q;
  Row result = {0};
  load(head, &call->q, &call->q_descale, row_of(&call->q, starts, head->b, h, i), q);
  if (!gradients) {
    double top = -DBL_MAX;
    for (int64_t j = 0; j < head->keys; ++j) top = fmax(top, score(head, h, i, j, q));
    double sum = 0;
    for (int64_t j = 0; j < head->keys; ++j) {
      const double weight = exp(score(head, h, i, j, q) - top);
      sum += weight;
      add(result, weight * kept(head, h, i, j), head->v[j]);
    }
    if (has(call, "reads-unused-slot") && head->keys % call->v.shape[1] != 0) {
      load(head, &call->v, NULL, key_row(head, &call->v, head->keys), q);
      add(result, 0, q);
    }
    for (int d = 0; d < most_dims && sum > 0; ++d) result[d] /= sum;
    store(&call->out, out_at, result);
    put(&call->lse, lse_at, top + log(sum));
    return;
  }
  Row out;
  Row dout;
  load(head, &call->out, NULL, out_at, out);
  load(head, &gradients->dout, NULL, out_at, dout);
  for (int64_t j = 0; j < head->keys; ++j) {
    const double s = score(head, h, i, j, q);
    if (s == -INFINITY) continue;
    const double weight = exp(s - get(&call->lse, lse_at));
    const double factor = has(call, "scales-by-p") ? (kept(head, h, i, j) > 0) / call->dropout_p : kept(head, h, i, j);
    const double ds = call->scale * weight * (factor * dot(dout, head->v[j]) - dot(dout, out));
    add(head->dv[j], weight * factor, dout);
    add(head->dk[j], ds, q);
    add(result, ds, head->k[j]);
  }
  store(&gradients->dq, row_of(&gradients->dq, starts, head->b, h, i), result);
}

static void run_head(Head* head, const ap_gradients* gradients) {
  const ap_call* call = head->call;
  const int64_t stored_keys = length_of(&call->cu_seqlens_k, head->b, call->max_kv_len);
  head->queries = length_of(&call->cu_seqlens_q, head->b, call->max_q_len);
  head->keys = call->kv_lengths.data ? entries(&call->kv_lengths)[head->b] : stored_keys;
  if (head->queries == 0 && has(call, "skips-empty-sequence")) return;
  for (int64_t j = 0; j < head->keys; ++j) {
    load(head, &call->k, &call->k_descale, key_row(head, &call->k, j), head->k[j]);
    load(head, &call->v, has(call, "loses-v-descale") ? NULL : &call->v_descale, key_row(head, &call->v, j),
         head->v[j]);
  }
  memset(head->dk, 0, stored_keys * sizeof(Row));
  memset(head->dv, 0, stored_keys * sizeof(Row));
  const int64_t group = call->q.shape[1] / head->kv_heads;
  for (int64_t h = head->kv_head * group; h < (head->kv_head + 1) * group; ++h) {
    for (int64_t i = 0; i < head->queries; ++i) run_row(head, gradients, h, i);
  }
  for (int64_t j = 0; gradients && j < stored_keys; ++j) {
    store(&gradients->dk, key_row(head, &gradients->dk, j), head->dk[j]);
    store(&gradients->dv, key_row(head, &gradients->dv, j), head->dv[j]);
  }
}

static ap_status run(const ap_call* call, const ap_gradients* gradients, ap_message* message) {
  static Head head;
  const int is_wide = call->q.shape[call->q.rank - 1] > most_dims || call->v.shape[call->v.rank - 1] > most_dims;
  if (is_wide || call->max_kv_len > most_keys || (gradients && call->softcap > 0)) return AP_UNSUPPORTED;
  head.call = call;
  head.kv_heads = call->k.shape[call->block_table.data ? 2 : 1];
  for (head.b = 0; head.b < call->batch; ++head.b) {
    for (head.kv_head = 0; head.kv_head < head.kv_heads; ++head.kv_head) run_head(&head, gradients);
  }
  if (has(call, "changes-table")) entries(&call->block_table)[0] ^= 1;
  if (has(call, "changes-page")) put(&call->v, entries(&call->block_table)[0] * call->v.stride_elems[0], 1234);
  if (has(call, "changes-descale")) put(&call->k_descale, 0, 1234);
  if (has(call, "writes-past-lse")) put(&call->lse, call->lse.shape[0] * call->lse.stride_elems[0], 0);
  return AP_OK;
}

static ap_status forward(const ap_call* call, ap_message* message) { return run(call, NULL, message); }

const ap_plugin* attnparity_plugin(void) {
  static const char* const names[] = {"draws",           "handed",
                                      "on-gpu",          "released",
                                      "e4m3-only",       "sorts-pages",
                                      "32-bit-offset",   "reads-unused-slot",
                                      "loses-v-descale", "skips-empty-sequence",
                                      "scales-by-p",     "changes-table",
                                      "changes-page",    "changes-descale",
                                      "writes-past-lse"};
  enum { count = sizeof names / sizeof names[0] };
  static ap_backend backends[count];
  static const ap_backend* listed[count];
  static const ap_plugin plugin = {AP_ABI_VERSION, sizeof(ap_plugin), count, listed};
  const uint64_t bands =
      AP_CAN_CAUSAL_TOP_LEFT | AP_CAN_CAUSAL_BOTTOM_RIGHT | AP_CAN_WINDOW_TOP_LEFT | AP_CAN_WINDOW_BOTTOM_RIGHT;
  for (int i = 0; i < count; ++i) {
    backends[i] =
        (ap_backend){.struct_size = sizeof(ap_backend),
                     .name = names[i],
                     .capabilities = AP_CAN_BF16 | AP_CAN_FP16 | AP_CAN_FP32 | AP_CAN_GQA | AP_CAN_STRIDES |
                                     AP_CAN_UNEQUAL_LENGTHS | AP_CAN_SOFTCAP | AP_CAN_ALIBI | AP_CAN_LSE | bands,
                     .forward = forward,
                     .context = (void*)names[i],
                     .backward = run,
                     .features = AP_FEATURE_PACKED | AP_FEATURE_PAGED | AP_FEATURE_KV_LENGTHS |
                                 AP_FEATURE_QUANTISED_KV | AP_FEATURE_QUANTISED_Q | AP_FEATURE_E4M3 | AP_FEATURE_E5M2 |
                                 AP_FEATURE_I8 | AP_FEATURE_DROPOUT_SEED};
    listed[i] = &backends[i];
  }
  backends[1].features ^= AP_FEATURE_DROPOUT_SEED | AP_FEATURE_DROPOUT_MASK;
  backends[1].capabilities ^= bands | AP_CAN_DENSE_MASK;
  backends[1].profile = "fused";
  backends[2].device = AP_CUDA;
  backends[3].struct_size = offsetof(ap_backend, features);
  backends[3].capabilities = UINT64_MAX;
  backends[4].features = AP_FEATURE_QUANTISED_KV | AP_FEATURE_E4M3;
  return &plugin;
}
