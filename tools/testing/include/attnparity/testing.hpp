#pragma once

// attnparity's judge for tests in C++17 or later. Link attnparity::testing.

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#define ATTNPARITY_EXPORT __attribute__((visibility("default")))

namespace attnparity::api {

enum class DType { bf16, fp16, fp32, fp64, boolean, i32, i64, e4m3, e5m2, i8 };

/// A view of host memory, which stays the caller's and is only read.
struct Tensor {
  const void* data = nullptr;  ///< Element (0, ..., 0).
  DType dtype = DType::fp32;
  std::vector<std::int64_t> shape = {};
  std::vector<std::int64_t> strides_elems = {};  ///< Row-major if empty. They may be 0 or negative.
};

/// Whether a query sees a key. It is called from several threads at once.
using MaskMod = std::function<bool(std::int64_t b, std::int64_t h, std::int64_t q_idx, std::int64_t kv_idx)>;

/// Where the diagonal lies when Lq != Lk: through the first query and key, or through the last.
enum class Alignment { top_left, bottom_right };

/// How far before and after the diagonal a key may lie, inclusively. -1 leaves a side open.
struct Window {
  std::int64_t left = -1;
  std::int64_t right = -1;
};

/// One attention call. The score of query i and key j is, in this order:
///   s = scale * q.k;   s = softcap * tanh(s / softcap);   s += bias - slope * |i + (Lk - Lq) - j|;
///   s = score_mod(s, b, h, i, j).
struct Attention {
  Tensor q;  ///< [B, Hq, Lq, D]
  Tensor k;  ///< [B, Hkv, Lk, D]
  Tensor v;  ///< [B, Hkv, Lk, Dv]

  /// An expression, such as "q_idx >= kv_idx". With mask_mod too, a query sees the keys that both allow.
  std::string mask = {};
  std::map<std::string, Tensor> mask_tensors = {};  ///< Those that the expression names.
  MaskMod mask_mod = {};

  std::optional<double> scale = {};  ///< 1 / sqrt(D) if absent.
  std::optional<double> softcap = {};
  std::optional<Tensor> alibi_slopes = {};  ///< Broadcasts to [B, Hq].
  std::optional<Tensor> bias = {};          ///< Broadcasts to [B, Hq, Lq, Lk].
  std::optional<Tensor> sinks = {};         ///< Broadcasts to [Hq].

  /// Where the kernel may round: a built-in's name, or a JSON file. If empty, "fused", or "fp8" where q is fp8.
  std::string profile = {};

  /// These narrow the mask.
  bool is_causal = false;
  Window window = {};
  Alignment alignment = Alignment::top_left;

  std::string score_mod = {};                        ///< An expression, such as "score + table[h, q_idx - kv_idx]".
  std::map<std::string, Tensor> score_tensors = {};  ///< Those that it names.

  /// Tables, of integers. With them `b` is the sequence, positions count from its start, and it has its own diagonal.
  /// Lq and Lk, in the shapes of other tensors, are then the longest sequence's; Lk is k's own length if k is dense.
  std::optional<Tensor> cu_seqlens_q = {};  ///< [B + 1]. q and out are then [tokens, Hq, dim], and lse [Hq, tokens].
  std::optional<Tensor> cu_seqlens_k = {};  ///< [B + 1]. k and v are then [tokens, Hkv, dim].
  std::optional<Tensor> block_table = {};   ///< [B, pages]. k and v are then [pages, page size, Hkv, dim].
  std::optional<Tensor> kv_lengths = {};    ///< [B]: the keys in use of each sequence, paged or not.

  /// A value is what is stored times its descale: one number, or [B, Hkv]. An i8 tensor needs one.
  std::optional<Tensor> q_descale = {};
  std::optional<Tensor> k_descale = {};
  std::optional<Tensor> v_descale = {};
  /// What the kernel returns, if q, k and v are all quantised. If absent, fp16 for an `out` of fp16, and else bf16.
  std::optional<DType> dtype = {};

  double dropout_p = 0;                     ///< It needs the mask. The weights that are kept are scaled by 1 / (1 - p).
  std::optional<Tensor> dropout_mask = {};  ///< Boolean, true where kept. Broadcasts to [B, Hq, Lq, Lk].
};

/// What else there is to judge, or to know, of a kernel's results.
struct Extras {
  std::optional<Tensor> dout = {};  ///< The gradient that was passed to backward. It needs a gradient to judge.
  std::optional<Tensor> dq = {};
  std::optional<Tensor> dk = {};
  std::optional<Tensor> dv = {};
  std::optional<DType> out_dtype = {};  ///< The kernel is meant to round its results to this narrower dtype.
  /// Of "bias", "alibi_slopes", "sinks" and the score_tensors, by name, each in its tensor's shape.
  std::map<std::string, Tensor> gradients = {};
};

enum class Verdict { pass, fail, inconclusive };

struct Judgement {
  Verdict verdict = Verdict::inconclusive;
  double budget_used = 0;  ///< Above 1 fails.
  std::string text;        ///< The report, for people.
  std::string json;        ///< The report, as `attnparity check --json` writes it.
};

/// For the test |actual - expected| <= atol + rtol |expected|.
struct Tolerance {
  double atol = 0;
  double rtol = 0;
};

// These throw std::invalid_argument, naming the cause, where the tensors, mask or profile make no valid call.

/// Applies the full judge to `out` [B, Hq, Lq, Dv], and to `lse` [B, Hq, Lq] if it is given. A failure
/// gets its cause. The results of a packed call, and its dout, are packed as its inputs are.
ATTNPARITY_EXPORT Judgement check(const Attention& call, const Tensor& out, const std::optional<Tensor>& lse = {});
/// The same, and to the gradients among `extras`.
ATTNPARITY_EXPORT Judgement check(const Attention& call, const Tensor& out, const std::optional<Tensor>& lse,
                                  const Extras& extras);

/// The fp64 output in row-major order: [B, Hq, Lq, Dv], or [tokens, Hq, Dv] if q is packed.
ATTNPARITY_EXPORT std::vector<double> reference(const Attention& call);

/// What an honest kernel of the call's profile meets against reference(), rounded to the dtype or not; or against
/// a kernel of `other_profile`.
ATTNPARITY_EXPORT Tolerance tolerance(const Attention& call, const std::optional<std::string>& other_profile = {});

}  // namespace attnparity::api
