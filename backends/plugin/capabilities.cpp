#include "backends/plugin/capabilities.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cmath>
#include <vector>

#include "backends/plugin/mask_form.hpp"

namespace attnparity {
namespace {

struct Need {
  bool needed;
  std::uint64_t capability;
  std::string_view text;
  std::uint64_t Declared::* bits = &Declared::capabilities;
};

bool is_strided(const Tensor& tensor) { return !tensor.is_contiguous(); }
bool has_inner_stride(const Tensor& tensor) { return tensor.shape().back() > 1 && tensor.strides().back() != 1; }
bool has_negative_stride(const Tensor& tensor) { return tensor.extent().begin_elems < 0; }

std::vector<Need> needs_of(const Problem& problem) {
  const Shape& shape = problem.shape();
  const Operands& stored = problem.stored();
  const auto any_input = [&](auto test) { return test(stored.q) || test(stored.k) || test(stored.v); };
  const auto holds = [&](DType dtype) { return any_input([&](const Tensor& x) { return x.dtype() == dtype; }); };
  const bool has_unequal_sequence = shape.lengths && shape.mask_shape().diagonals_differ();
  return {
      {problem.dtype() == DType::bf16, AP_CAN_BF16, "bf16"},
      {problem.dtype() == DType::fp16, AP_CAN_FP16, "fp16"},
      {problem.dtype() == DType::fp32, AP_CAN_FP32, "fp32"},
      {problem.dtype() == DType::fp64, AP_CAN_FP64, "fp64"},
      {holds(DType::e4m3), AP_FEATURE_E4M3, "e4m3", &Declared::features},
      {holds(DType::e5m2), AP_FEATURE_E5M2, "e5m2", &Declared::features},
      {holds(DType::i8), AP_FEATURE_I8, "int8", &Declared::features},
      {shape.kv_heads != shape.q_heads, AP_CAN_GQA, "grouped query heads"},
      {shape.q_len != shape.kv_len || has_unequal_sequence, AP_CAN_UNEQUAL_LENGTHS, "Lq != Lk"},
      {shape.head_dim != shape.value_dim, AP_CAN_UNEQUAL_DIMS, "Dv != D"},
      {any_input(is_strided), AP_CAN_STRIDES, "strided views"},
      {any_input(has_inner_stride), AP_CAN_INNER_STRIDE, "a last stride other than 1"},
      {any_input(has_negative_stride), AP_CAN_NEGATIVE_STRIDES, "negative strides"},
      {problem.scale() != default_scale(shape.head_dim), AP_CAN_SCALE, "a custom scale"},
  };
}

}  // namespace

Features features_of(const Declared& declared) {
  Features features;
  const auto add = [&](std::uint64_t bits, const char* name) {
    if (bits != 0) features.emplace(name);
  };
  add(declared.capabilities & AP_CAN_SOFTCAP, "softcap");
  add(declared.capabilities & AP_CAN_ALIBI, "alibi_slopes");
  add(declared.capabilities & AP_CAN_BIAS, "bias");
  add(declared.capabilities & AP_CAN_SINKS, "sinks");
  add(declared.features & AP_FEATURE_PACKED, "packed");
  add(declared.features & AP_FEATURE_PAGED, "paged");
  add(declared.features & AP_FEATURE_KV_LENGTHS, "kv_lengths");
  add(declared.features & AP_FEATURE_QUANTISED_KV, "quantised_kv");
  add(declared.features & AP_FEATURE_QUANTISED_Q, "quantised_q");
  add(declared.features & (AP_FEATURE_DROPOUT_SEED | AP_FEATURE_DROPOUT_MASK), drawn_dropout);
  add(declared.features & AP_FEATURE_DROPOUT_MASK, given_dropout);
  return features;
}

std::optional<std::string> missing_capabilities(const Problem& problem, const Declared& declared) {
  const std::uint64_t capabilities = declared.capabilities;
  std::vector<std::string> missing;
  for (const Need& need : needs_of(problem)) {
    if (need.needed && (declared.*need.bits & need.capability) == 0) missing.emplace_back(need.text);
  }
  const bool takes_any_mask = (capabilities & (AP_CAN_BLOCK_MASK | AP_CAN_DENSE_MASK)) != 0;
  if (!takes_any_mask && !mask_form(problem.mask(), capabilities)) {
    missing.push_back(fmt::format("this mask ({})", problem.mask().rule().describe()));
  }
  if (missing.empty()) return std::nullopt;
  return fmt::format("does not take {}", fmt::join(missing, " or "));
}

}  // namespace attnparity
