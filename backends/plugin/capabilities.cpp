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
};

bool is_strided(const Tensor& tensor) { return !tensor.is_contiguous(); }
bool has_inner_stride(const Tensor& tensor) { return tensor.size(3) > 1 && tensor.stride(3) != 1; }
bool has_negative_stride(const Tensor& tensor) { return tensor.extent().begin_elems < 0; }

std::vector<Need> needs_of(const Problem& problem) {
  const Shape& shape = problem.shape();
  const auto any_input = [&](auto test) { return test(problem.q()) || test(problem.k()) || test(problem.v()); };
  return {
      {problem.dtype() == DType::bf16, AP_CAN_BF16, "bf16"},
      {problem.dtype() == DType::fp16, AP_CAN_FP16, "fp16"},
      {problem.dtype() == DType::fp32, AP_CAN_FP32, "fp32"},
      {problem.dtype() == DType::fp64, AP_CAN_FP64, "fp64"},
      {shape.kv_heads != shape.q_heads, AP_CAN_GQA, "grouped query heads"},
      {shape.q_len != shape.kv_len, AP_CAN_UNEQUAL_LENGTHS, "Lq != Lk"},
      {shape.head_dim != shape.value_dim, AP_CAN_UNEQUAL_DIMS, "Dv != D"},
      {any_input(is_strided), AP_CAN_STRIDES, "strided views"},
      {any_input(has_inner_stride), AP_CAN_INNER_STRIDE, "a last stride other than 1"},
      {any_input(has_negative_stride), AP_CAN_NEGATIVE_STRIDES, "negative strides"},
      {problem.scale() != 1 / std::sqrt(static_cast<double>(shape.head_dim)), AP_CAN_SCALE, "a custom scale"},
  };
}

}  // namespace

Features features_of(std::uint64_t capabilities) {
  Features features;
  for (const auto& [bit, name] : {std::pair<std::uint64_t, const char*>{AP_CAN_SOFTCAP, "softcap"},
                                  {AP_CAN_ALIBI, "alibi_slopes"},
                                  {AP_CAN_BIAS, "bias"},
                                  {AP_CAN_SINKS, "sinks"}}) {
    if ((capabilities & bit) != 0) features.emplace(name);
  }
  return features;
}

std::optional<std::string> missing_capabilities(const Problem& problem, std::uint64_t capabilities) {
  std::vector<std::string> missing;
  for (const Need& need : needs_of(problem)) {
    if (need.needed && (capabilities & need.capability) == 0) missing.emplace_back(need.text);
  }
  const bool takes_any_mask = (capabilities & (AP_CAN_BLOCK_MASK | AP_CAN_DENSE_MASK)) != 0;
  if (!takes_any_mask && !mask_form(problem.mask(), capabilities)) {
    missing.push_back(fmt::format("this mask ({})", problem.mask().rule().describe()));
  }
  if (missing.empty()) return std::nullopt;
  return fmt::format("does not take {}", fmt::join(missing, " or "));
}

}  // namespace attnparity
