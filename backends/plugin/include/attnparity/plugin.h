/* The interface through which attnparity runs attention kernels from a shared library. Plain C99; a plugin links
 * nothing of attnparity's. It defines attnparity_plugin(), declared at the end of this file.
 *
 * Compatibility. Within one AP_ABI_VERSION no field moves and no constant changes. A struct that has a struct_size
 * may gain fields at its end; the others never change. attnparity takes fields past a plugin's struct_size as zero,
 * and ignores fields and bits that it does not know. Whatever a later release adds to a call that changes the result
 * has a bit in ap_backend's features, so a plugin that does not know of it never gets such a call.
 *
 * A plugin runs in a process of its own. Its functions are called from one thread, one at a time. What it prints
 * goes to standard error. */
#ifndef ATTNPARITY_PLUGIN_H
#define ATTNPARITY_PLUGIN_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define AP_ABI_VERSION 1

/* Capabilities. A case that needs one that the backend does not declare is reported as unsupported, and not run. */

/* The dtype of out, and of q, k and v unless they are quantised. */
#define AP_CAN_BF16 (UINT64_C(1) << 0)
#define AP_CAN_FP16 (UINT64_C(1) << 1)
#define AP_CAN_FP32 (UINT64_C(1) << 2)
#define AP_CAN_FP64 (UINT64_C(1) << 3)

/* Shapes and layouts of q, k and v. */
#define AP_CAN_GQA (UINT64_C(1) << 8)               /* Hkv < Hq: query head h reads KV head h / (Hq / Hkv). */
#define AP_CAN_UNEQUAL_LENGTHS (UINT64_C(1) << 9)   /* Lq != Lk. */
#define AP_CAN_UNEQUAL_DIMS (UINT64_C(1) << 10)     /* Dv != D. */
#define AP_CAN_STRIDES (UINT64_C(1) << 11)          /* Not contiguous: the first three strides are any, from 0 up. */
#define AP_CAN_INNER_STRIDE (UINT64_C(1) << 12)     /* And the last stride need not be 1. */
#define AP_CAN_NEGATIVE_STRIDES (UINT64_C(1) << 13) /* And strides may be negative. */

/* Forms of mask; see ap_mask. The two alignments are the same where Lq == Lk. */
#define AP_CAN_CAUSAL_TOP_LEFT (UINT64_C(1) << 24)     /* diagonal = 0, as is_causal in PyTorch. */
#define AP_CAN_CAUSAL_BOTTOM_RIGHT (UINT64_C(1) << 25) /* diagonal = Lk - Lq, as causal in FlashAttention. */
#define AP_CAN_WINDOW_TOP_LEFT (UINT64_C(1) << 26)
#define AP_CAN_WINDOW_BOTTOM_RIGHT (UINT64_C(1) << 27)
#define AP_CAN_BLOCK_MASK (UINT64_C(1) << 28)
#define AP_CAN_DENSE_MASK (UINT64_C(1) << 29)

/* Terms of the score; see ap_call. */
#define AP_CAN_SCALE (UINT64_C(1) << 40) /* A scale other than 1 / sqrt(D). */
#define AP_CAN_SOFTCAP (UINT64_C(1) << 41)
#define AP_CAN_ALIBI (UINT64_C(1) << 42)
#define AP_CAN_BIAS (UINT64_C(1) << 43)
#define AP_CAN_SINKS (UINT64_C(1) << 44)

/* forward writes the LSE, which is then judged too. */
#define AP_CAN_LSE (UINT64_C(1) << 56)

/* Features; see the end of ap_call. The gate's cases for one are run only for a backend that declares it. Set no
 * other bit: it may come to mean something. */

#define AP_FEATURE_PACKED (UINT64_C(1) << 0)     /* cu_seqlens_q and cu_seqlens_k. */
#define AP_FEATURE_PAGED (UINT64_C(1) << 1)      /* block_table, which comes with kv_lengths. */
#define AP_FEATURE_KV_LENGTHS (UINT64_C(1) << 2) /* kv_lengths without a block_table. */

/* Which tensors may have a descale, and which dtypes those may have beside that of out. */
#define AP_FEATURE_QUANTISED_KV (UINT64_C(1) << 8)
#define AP_FEATURE_QUANTISED_Q (UINT64_C(1) << 9)
#define AP_FEATURE_E4M3 (UINT64_C(1) << 10)
#define AP_FEATURE_E5M2 (UINT64_C(1) << 11)
#define AP_FEATURE_I8 (UINT64_C(1) << 12)

/* Dropout. A backend that declares both is handed the mask. */
#define AP_FEATURE_DROPOUT_SEED (UINT64_C(1) << 16) /* It draws its own mask, from dropout_seed. */
#define AP_FEATURE_DROPOUT_MASK (UINT64_C(1) << 17) /* It reads dropout_mask. */

typedef int32_t ap_status;
enum {
  AP_OK = 0,
  AP_UNSUPPORTED = 1, /* The backend refuses this case. Neither a pass nor a failure. */
  AP_ERROR = 2        /* Reported as a crash, like any other value. The next call has a new process. */
};

/* Why a call was refused or failed: one line, ended by a NUL. It arrives empty. */
typedef struct ap_message {
  char text[1024];
} ap_message;

typedef int32_t ap_dtype;
enum { AP_BF16 = 1, AP_FP16 = 2, AP_FP32 = 3, AP_FP64 = 4, AP_BOOL = 5, AP_I32 = 6, AP_I64 = 7, AP_U64 = 8 };
enum { AP_E4M3 = 9, AP_E5M2 = 10, AP_I8 = 11 }; /* E4M3 has no infinity, as float8_e4m3fn in PyTorch. */

typedef int32_t ap_device;
enum { AP_HOST = 0, AP_CUDA = 1 };

/* A view of memory on the backend's device, which attnparity owns and which is valid until the call returns. The
 * lowest address that it reaches is a multiple of 256. An absent tensor is all zero. The memory next to an input
 * reads as NaN, or as -1. A write next to a result is reported as a crash, and so is a change to k, v, a mask, a table,
 * a descale or a term of the score. q may be overwritten: each call gets a new copy. */
typedef struct ap_tensor {
  void* data; /* Element (0, ..., 0). */
  ap_dtype dtype;
  int32_t rank;
  int64_t shape[4];
  int64_t stride_elems[4];
} ap_tensor;

typedef int32_t ap_mask_kind;
enum { AP_MASK_NONE = 0, AP_MASK_CAUSAL = 1, AP_MASK_WINDOW = 2, AP_MASK_BLOCKS = 3, AP_MASK_DENSE = 4 };

/* Which keys a query sees. The kind is the first of the above that the backend declares and that says exactly what
 * the case's mask says, however that was written. Every backend may get AP_MASK_NONE. */
typedef struct ap_mask {
  ap_mask_kind kind;
  int32_t tile; /* BLOCKS: queries and keys per tile; a multiple of 64. */

  /* NONE, CAUSAL and WINDOW: query i sees key j where -before <= j - (i + diagonal) <= after. Neither before nor
   * after is negative; a side without a limit has the least value that reaches every key. Where sequences have
   * lengths of their own, each has its own diagonal in place of this one: see ap_call's alignment. */
  int64_t diagonal;
  int64_t before;
  int64_t after;

  /* BLOCKS: the tiles that are not empty. Those of query tile t are blocks[row_begin[b, h, t]] up to, but not
   * including, blocks[row_begin[b, h, t + 1]], by ascending key tile. A tile at the far edge still ends at Lk. */
  ap_tensor row_begin; /* i64 [B, Hq, ceil(Lq / tile) + 1]; the first two strides may be 0. */
  ap_tensor blocks;    /* i32 [n, 2], contiguous: the key tile; its bitmap, or -1 where all of it is visible. */
  ap_tensor bitmaps; /* u64 [m, tile, tile / 64], contiguous: query i sees key j where [., i, j / 64] has bit j % 64. */

  ap_tensor dense; /* DENSE: one byte each, 1 = visible, [B, Hq, Lq, Lk]; the first two strides may be 0. */
} ap_mask;

typedef int32_t ap_alignment;
enum { AP_TOP_LEFT = 0, AP_BOTTOM_RIGHT = 1 };

/* One attention call. The score of query i and a key j that it sees is, in this order:
 *   s = scale * q.k;   s = softcap * tanh(s / softcap);   s += bias - slope * |i + (Lk - Lq) - j|.
 * A sink is one more score in the softmax's sum and in the LSE, whose value vector is 0. A query that sees no key
 * may get any finite output. F below is fp32, or fp64 where out is fp64. */
typedef struct ap_call {
  uint32_t struct_size;
  int32_t threads; /* How many host threads the call may use. */
  void* context;   /* The backend's own. */

  /* AP_CUDA: the device's primary context is current. The device is idle when the call begins, and attnparity waits
   * for all of it afterwards, so work may go on this stream or on any other. */
  ap_device device;
  int32_t device_index;
  void* stream; /* A CUstream, or cudaStream_t; NULL on the host. */

  ap_tensor q; /* [B, Hq, Lq, D] */
  ap_tensor k; /* [B, Hkv, Lk, D] */
  ap_tensor v; /* [B, Hkv, Lk, Dv] */
  ap_mask mask;

  double scale;
  double softcap;         /* 0 for none. */
  ap_tensor alibi_slopes; /* F [B, Hq], contiguous, or absent. */
  ap_tensor bias;  /* F [B, Hq, Lq, Lk], or absent; any stride may be 0. A hidden pair's entry may be anything. */
  ap_tensor sinks; /* F [Hq], contiguous, or absent. */

  /* forward's results: contiguous, and filled with NaN so that an element that is never written shows. */
  ap_tensor out; /* [B, Hq, Lq, Dv], in q's dtype unless that is quantised. */
  ap_tensor lse; /* F [B, Hq, Lq]: the natural log of the softmax's sum. Absent without AP_CAN_LSE. */

  /* For a backend that declares features. The struct_size of release 0.1.0 ends here. */

  /* B sequences, none with more than Lq queries or Lk keys. A mask's tensors, the bias and dropout_mask have these
   * sizes however q, k and v are stored. Positions count from a sequence's start. A sequence may have no query or no
   * key, and its own lengths stand for Lq and Lk in ALiBi's distance and in its diagonal. */
  int64_t batch;
  int64_t max_q_len;
  int64_t max_kv_len;
  ap_alignment alignment; /* CAUSAL and WINDOW: a sequence's diagonal is 0, or else its keys less its queries. */

  /* Tables: i32 and contiguous, or absent.
   *
   * [B + 1]: sequence b has the tokens from entry b up to entry b + 1. With cu_seqlens_q, q is [tokens, Hq, D], out is
   * [tokens, Hq, Dv] and lse is [Hq, tokens]. With cu_seqlens_k, k and v are [tokens, Hkv, D or Dv]. */
  ap_tensor cu_seqlens_q;
  ap_tensor cu_seqlens_k;
  /* [B, columns], never beside cu_seqlens_k. k and v are [pages, page size, Hkv, D or Dv], and may pass 2^31 elements.
   * Key j of sequence b is slot j % page size of page block_table[b, j / page size]. Sequences may share pages. */
  ap_tensor block_table;
  ap_tensor kv_lengths; /* [B]: the keys in use. Other keys, slots, pages and table entries may hold anything. */

  /* F [B, Hkv], contiguous. A value is what is stored times this. Absent where that tensor holds its values as they
   * are, in the dtype of out. A call that has a descale or a block_table has no backward pass. */
  ap_tensor q_descale;
  ap_tensor k_descale;
  ap_tensor v_descale;

  /* After the softmax, each weight is dropped with this chance, or else divided by 1 - dropout_p. The LSE ignores it.
   * A mask that the backend draws may depend on the seed and the shapes, but not on the values of the tensors. */
  double dropout_p;
  uint64_t dropout_seed;
  ap_tensor dropout_mask; /* One byte each, 1 = kept, [B, Hq, Lq, Lk], or absent; any stride may be 0. */
} ap_call;

/* All in q's dtype and contiguous. */
typedef struct ap_gradients {
  uint32_t struct_size;
  ap_tensor dout; /* Read; has the shape of out. */
  ap_tensor dq;   /* Written, like dk and dv; they have the shapes of q, k and v, and arrive filled with NaN. */
  ap_tensor dk;
  ap_tensor dv;
} ap_gradients;

/* One kernel on one kind of device. A library may list a name twice: once for the host and once for CUDA. */
typedef struct ap_backend {
  uint32_t struct_size; /* sizeof(ap_backend) */
  ap_device device;     /* Where the pointers of a call point. */
  const char* name;     /* 1 to 63 letters, digits, '-', '_' and '.'. */
  uint64_t capabilities;
  ap_status (*forward)(const ap_call* call, ap_message* message);

  /* The rest may be NULL. */

  /* Where the kernel may round, which sets its error budget: a built-in profile, or a .json file, whose path is
   * taken from the library's folder. NULL means "fused", or "fp8" for a call whose q is fp8. */
  const char* profile;
  void* context; /* Handed back in every call. */
  /* AP_HOST: the GPU architecture whose arithmetic the kernel models, such as "sm90", for the report. */
  const char* modelled_architecture;
  /* `call` holds what forward left in it, out and lse too, but maybe at other addresses and in another process, so
   * forward can keep nothing for it. Without it, a case that needs gradients is unsupported. */
  ap_status (*backward)(const ap_call* call, const ap_gradients* gradients, ap_message* message);
  uint64_t features; /* Of AP_FEATURE_..., for forward and backward alike. */
} ap_backend;

typedef struct ap_plugin {
  uint32_t abi_version; /* AP_ABI_VERSION. The first field in every version. */
  uint32_t struct_size; /* sizeof(ap_plugin) */
  uint32_t backend_count;
  const ap_backend* const* backends;
} ap_plugin;

/* The library's entry point, called once per process. What it returns must stay valid from then on. */
__attribute__((visibility("default"))) const ap_plugin* attnparity_plugin(void);

#ifdef __cplusplus
}
#endif

#endif
