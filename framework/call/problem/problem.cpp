#include "framework/call/problem/problem.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <atomic>
#include <mutex>
#include <utility>

#include "framework/base/core/error.hpp"
#include "framework/call/mask/dense.hpp"
#include "framework/call/mask/presets.hpp"
#include "framework/call/score/fields.hpp"
#include "framework/call/storage/padding.hpp"

namespace attnparity::inline call {
namespace {

bool is_same_view(const Tensor& a, const Tensor& b) {
  return a.bytes() == b.bytes() && a.dtype() == b.dtype() && a.strides() == b.strides();
}

}  // namespace

/// In the order of operand_fields.
struct Problem::Values {
  std::array<Tensor, 3> tensors;
  std::array<std::atomic<bool>, 3> is_made{};
  std::mutex making;
};

Problem::Problem(Operands operands, const std::optional<Mask>& mask, const ScoreTerms& terms)
    : call_(resolve(std::move(operands))),
      values_(std::make_shared<Values>()),
      mask_(Mask::full(shape().mask_shape())) {
  state(mask, terms);
}

void Problem::state(const std::optional<Mask>& mask, const ScoreTerms& terms) {
  const MaskShape pairs = shape().mask_shape();
  terms_ = resolve(terms, shape());
  if (mask && mask->shape() != pairs) {
    throw InputError(fmt::format("mask must have the shape (batch, heads, Lq, Lk) = {}, got {}",
                                 format_dims(pairs.dims()), format_dims(mask->shape().dims())));
  }
  stated_mask_ = mask && mask->is_given() ? mask : std::nullopt;
  if (const auto shown = terms_.bias ? mask_from_additive(pairs, *terms_.bias) : std::nullopt) {
    stated_mask_ = mask ? intersect(*mask, *shown) : *shown;
  }
  if (!pairs.lengths) {
    mask_ = stated_mask_.value_or(Mask::full(pairs));
  } else {
    mask_ = stated_mask_ ? intersect(lengths_mask(pairs), *stated_mask_) : lengths_mask(pairs);
  }
}

const Tensor& Problem::values(std::size_t operand) const {
  if (values_->is_made[operand]) return values_->tensors[operand];
  const std::scoped_lock lock(values_->making);
  if (!values_->is_made[operand]) values_->tensors[operand] = values_of(call_, operand_fields[operand]);
  values_->is_made[operand] = true;
  return values_->tensors[operand];
}

Problem Problem::restated(const std::optional<Mask>& mask, const ScoreTerms& terms) const {
  Problem problem = *this;
  problem.state(mask, terms);
  return problem;
}

Problem Problem::with_operands(Operands operands) const {
  Problem problem = *this;
  problem.call_ = resolve(std::move(operands));
  problem.values_ = std::make_shared<Values>();
  if (problem.shape().mask_shape() != shape().mask_shape()) {
    throw InputError(fmt::format("q, k and v must keep the shapes of {}, got {}", describe(), problem.describe()));
  }
  if (shape().lengths || problem.shape().lengths) problem.state(stated_mask_, terms_);
  return dout_ ? problem.with_dout(dout_->to(problem.dtype())) : problem;
}

Problem Problem::with_inputs(const Tensor& q, const Tensor& k, const Tensor& v) const {
  if (q.shape() != shape().q_dims() || k.shape() != shape().k_dims() || v.shape() != shape().v_dims()) {
    throw InputError(fmt::format("q, k and v must keep the shapes of {}, got {}, {} and {}", describe(),
                                 format_dims(q.shape()), format_dims(k.shape()), format_dims(v.shape())));
  }
  Operands operands = stored();
  for (std::size_t i = 0; const Tensor* given : {&q, &k, &v}) {
    const bool is_unchanged = values_->is_made[i] && is_same_view(*given, values(i));
    if (!is_unchanged) operands.*operand_fields[i].tensor = operand_for(call_, operand_fields[i], *given);
    ++i;
  }
  return without_dout().with_operands(std::move(operands));
}

Problem Problem::standing_for(Tensor q, Tensor k, Tensor v) const {
  Problem problem = *this;
  problem.values_ = std::make_shared<Values>();
  problem.values_->tensors = {std::move(q), std::move(k), std::move(v)};
  for (std::atomic<bool>& is_made : problem.values_->is_made) is_made = true;
  return problem;
}

Problem Problem::with_dout(Tensor dout) const {
  if (stored().storage.block_table || is_scaled(stored())) {
    throw InputError("a paged, quantised or descaled call has no gradients");
  }
  if (dout.dtype() != dtype()) {
    throw InputError(
        fmt::format("dout must have q's dtype ({}), got {}", dtype_name(dtype()), dtype_name(dout.dtype())));
  }
  if (dout.shape() != shape().out_dims()) {
    throw InputError(fmt::format("dout must have the output's shape {}, got {}", format_dims(shape().out_dims()),
                                 format_dims(dout.shape())));
  }
  Problem problem = *this;
  problem.dout_ = std::move(dout);
  return problem;
}

Problem Problem::without_dout() const {
  Problem problem = *this;
  problem.dout_.reset();
  return problem;
}

Problem Problem::with_dropout(const Dropout& dropout) const {
  if (!(dropout.p >= 0 && dropout.p < 1)) {
    throw InputError(fmt::format("dropout_p must be at least 0 and below 1, got {}", dropout.p));
  }
  if (dropout.p > 0 && !dropout.kept && !dropout.seed) {
    throw InputError(
        fmt::format("dropout_p is {}, and needs dropout_mask, which is true where a weight was kept", dropout.p));
  }
  Problem problem = *this;
  problem.dropout_ = dropout.p > 0 ? std::optional(dropout) : std::nullopt;
  if (!dropout.kept) return problem;
  const Tensor& kept = *dropout.kept;
  const Dims pairs = shape().mask_shape().dims();
  if ((kept.dtype() != DType::boolean && kept.dtype() != DType::u8) || !kept.broadcasts_to(pairs)) {
    throw InputError(
        fmt::format("dropout_mask must be boolean, and broadcast to (batch, heads, Lq, Lk) = {}, got {} {}",
                    format_dims(pairs), dtype_name(kept.dtype()), format_dims(kept.shape())));
  }
  if (problem.dropout_) {
    problem.dropout_->kept = kept.broadcast_to(pairs);
  } else if (const Tensor once = kept.unbroadcast();
             !bit_identical(once.to(DType::boolean), Tensor::full(DType::boolean, once.shape(), 1))) {
    throw InputError("dropout_mask drops weights, so it needs the dropout_p by which the rest were scaled");
  }
  return problem;
}

std::string Problem::describe() const {
  const auto both = [](Index a, Index b) { return a == b ? fmt::format("{}", a) : fmt::format("{}/{}", a, b); };
  const Shape& own = shape();
  std::string text = fmt::format("{} {}x{}x{}x{}", dtype_name(dtype()), own.batch, both(own.q_heads, own.kv_heads),
                                 both(own.q_len, own.kv_len), both(own.head_dim, own.value_dim));
  const Storage& storage = stored().storage;
  if (storage.cu_seqlens_q || storage.cu_seqlens_k) text += ", packed";
  if (storage.kv_lengths)
    text += storage.block_table ? fmt::format(", pages of {}", stored().k.size(1)) : ", with kv_lengths";
  for (const OperandField& field : operand_fields) {
    const DType held = (stored().*field.tensor).dtype();
    if (is_scaled(stored(), field))
      text += fmt::format(", {} {}", is_quantised(held) ? dtype_name(held) : "descaled", field.name);
  }
  return dropout_ ? text + fmt::format(", dropout {:g}", dropout_->p) : text;
}

}  // namespace attnparity::inline call
