#include "attnparity/testing.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <stdexcept>

#include "framework/base/core/error.hpp"
#include "framework/call/mask/expression.hpp"
#include "framework/call/mask/presets.hpp"
#include "framework/runs/check/check.hpp"
#include "framework/runs/tolerance/derive.hpp"
#include "reference/reference.hpp"
#include "reports/json.hpp"
#include "reports/terminal.hpp"

namespace attnparity {
namespace {

/// In the order of api::DType.
constexpr std::array dtypes{DType::bf16, DType::fp16, DType::fp32, DType::fp64, DType::boolean,
                            DType::i32,  DType::i64,  DType::e4m3, DType::e5m2, DType::i8};

DType dtype_of(std::string_view name, api::DType dtype) {
  const auto number = static_cast<std::size_t>(dtype);
  if (number >= dtypes.size()) throw InputError(fmt::format("{} has an unknown dtype, number {}", name, number));
  return dtypes[number];
}

Tensor view_of(std::string_view name, const api::Tensor& tensor) {
  const DType dtype = dtype_of(name, tensor.dtype);
  // Packed keys may be none, and an empty vector has no address.
  if (tensor.data == nullptr && element_count(tensor.shape) > 0) throw InputError(fmt::format("{} has no data", name));
  if (!tensor.strides_elems.empty() && tensor.strides_elems.size() != tensor.shape.size()) {
    throw InputError(fmt::format("{} needs a stride for each axis of {}, got {}", name, format_dims(tensor.shape),
                                 format_dims(tensor.strides_elems)));
  }
  return {nullptr, const_cast<void*>(tensor.data), dtype, tensor.shape,
          tensor.strides_elems.empty() ? row_major_strides(tensor.shape) : tensor.strides_elems};
}

std::optional<Tensor> view_of(std::string_view name, const std::optional<api::Tensor>& tensor) {
  return tensor ? std::optional(view_of(name, *tensor)) : std::nullopt;
}

std::map<std::string, Tensor> views_of(const std::map<std::string, api::Tensor>& tensors) {
  std::map<std::string, Tensor> views;
  for (const auto& [name, tensor] : tensors) views.emplace(name, view_of(name, tensor));
  return views;
}

std::optional<Mask> mask_of(const api::Attention& call, const MaskShape& shape) {
  if (call.mask.empty() && !call.mask_tensors.empty()) throw InputError("mask_tensors needs an expression in mask");
  std::optional<Mask> mask =
      band_mask(shape, call.is_causal, {call.window.left, call.window.right},
                call.alignment == api::Alignment::top_left ? Alignment::top_left : Alignment::bottom_right);
  const auto narrow = [&](const Mask& part) { mask = mask ? intersect(*mask, part) : part; };
  if (!call.mask.empty()) narrow(expression_mask(shape, call.mask, views_of(call.mask_tensors)));
  if (call.mask_mod) narrow(Mask::from_callable(shape, call.mask_mod));
  return mask;
}

/// `dtype` is that of a call which shows none.
Resolved operands_of(const api::Attention& call, DType dtype) {
  if (call.dtype) dtype = dtype_of("dtype", *call.dtype);
  if (!is_float(dtype) || is_quantised(dtype))
    throw InputError(fmt::format("dtype must be bf16, fp16, fp32 or fp64, got {}", dtype_name(dtype)));
  const Storage storage{.cu_seqlens_q = view_of("cu_seqlens_q", call.cu_seqlens_q),
                        .cu_seqlens_k = view_of("cu_seqlens_k", call.cu_seqlens_k),
                        .block_table = view_of("block_table", call.block_table),
                        .kv_lengths = view_of("kv_lengths", call.kv_lengths),
                        .q_descale = view_of("q_descale", call.q_descale),
                        .k_descale = view_of("k_descale", call.k_descale),
                        .v_descale = view_of("v_descale", call.v_descale)};
  Resolved resolved = resolve({view_of("q", call.q), view_of("k", call.k), view_of("v", call.v), storage, dtype});
  if (!call.dtype || resolved.operands.dtype == dtype) return resolved;
  throw InputError(fmt::format("dtype must be that of the inputs which are not quantised ({}), got {}",
                               dtype_name(resolved.operands.dtype), dtype_name(dtype)));
}

Problem problem_of(const api::Attention& call, DType dtype = DType::bf16) {
  const Resolved resolved = operands_of(call, dtype);
  const MaskShape shape = resolved.shape.mask_shape();
  ScoreTerms terms{.scale = call.scale,
                   .softcap = call.softcap,
                   .alibi_slopes = view_of("alibi_slopes", call.alibi_slopes),
                   .bias = view_of("bias", call.bias),
                   .sinks = view_of("sinks", call.sinks)};
  if (call.score_mod.empty() && !call.score_tensors.empty())
    throw InputError("score_tensors needs an expression in score_mod");
  if (!call.score_mod.empty()) terms.score_mod = ScoreMod(shape, call.score_mod, views_of(call.score_tensors));
  return Problem(resolved.operands, mask_of(call, shape), terms)
      .with_dropout({call.dropout_p, view_of("dropout_mask", call.dropout_mask)});
}

Profile profile_of(const std::string& name, const Problem& problem) {
  return name.empty() ? default_profile(problem) : load_profile(name);
}

/// InputError is private to this library, so callers get a standard exception.
template <class Work>
auto at_the_boundary(Work work) {
  try {
    return work();
  } catch (const InputError& error) {
    throw std::invalid_argument(error.what());
  }
}

api::Verdict public_verdict(Verdict verdict) {
  if (verdict == Verdict::pass) return api::Verdict::pass;
  return verdict == Verdict::fail ? api::Verdict::fail : api::Verdict::inconclusive;
}

Report report_on(const api::Attention& call, Outputs outputs, const api::Extras& extras) {
  outputs.gradients = {view_of("dq", extras.dq), view_of("dk", extras.dk), view_of("dv", extras.dv),
                       views_of(extras.gradients)};
  if (extras.dout && !extras.dq && !extras.dk && !extras.dv && extras.gradients.empty())
    throw InputError("dout needs dq, dk or dv, to be judged");
  Problem problem = problem_of(call, outputs.out.dtype() == DType::fp16 ? DType::fp16 : DType::bf16);
  if (extras.dout)
    problem = problem.with_dout(padded_result(problem, Role::out, view_of("dout", *extras.dout), "dout"));
  for_each_tensor(outputs, [&](const TensorId& id, Tensor& tensor) {
    if (id.role() < Role::parameter) tensor = padded_result(problem, id.role(), tensor);
  });
  CheckOptions options{.front = Front::cpp};
  if (extras.out_dtype) options.out_dtype = parse_float_dtype(dtype_name(dtype_of("out_dtype", *extras.out_dtype)));
  return check(problem, {{"out", profile_of(call.profile, problem), outputs}}, make_oracle, options);
}

Closeness closeness_of(const api::Attention& call, const std::optional<std::string>& other_profile) {
  const Problem problem = problem_of(call);
  const Rounding kernel{profile_of(call.profile, problem), problem.dtype()};
  const Rounding other{other_profile ? std::optional(profile_of(*other_profile, problem)) : std::nullopt,
                       problem.dtype()};
  if (const auto closeness = derive_tolerance(*make_oracle(problem), kernel, other)) return *closeness;
  throw InputError(fmt::format("there is no tolerance where {}", without_tolerance));
}

}  // namespace

api::Judgement api::check(const Attention& call, const Tensor& out, const std::optional<Tensor>& lse) {
  return check(call, out, lse, {});
}

api::Judgement api::check(const Attention& call, const Tensor& out, const std::optional<Tensor>& lse,
                          const Extras& extras) {
  const Report report =
      at_the_boundary([&] { return report_on(call, {view_of("out", out), view_of("lse", lse)}, extras); });
  Judgement judgement{public_verdict(overall_verdict(report)), 0, render_terminal(report), render_json(report)};
  for (const Result& result : report.results) {
    judgement.budget_used = std::max(judgement.budget_used, result.stats.budget_used);
  }
  return judgement;
}

std::vector<double> api::reference(const Attention& call) {
  return at_the_boundary([&] {
    const Problem problem = problem_of(call);
    return stored_result(problem, Role::out, make_oracle(problem)->exact().out).values();
  });
}

api::Tolerance api::tolerance(const Attention& call, const std::optional<std::string>& other_profile) {
  const Closeness closeness = at_the_boundary([&] { return closeness_of(call, other_profile); });
  return {closeness.atol, closeness.rtol};
}

}  // namespace attnparity
