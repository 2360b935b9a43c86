#include "framework/call/problem/problem.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "framework/base/core/error.hpp"
#include "framework/call/mask/dense.hpp"
#include "framework/call/mask/presets.hpp"
#include "framework/call/score/fields.hpp"

namespace attnparity::inline call {
namespace {

void require_input(std::string_view name, const Tensor& tensor, DType dtype) {
  if (tensor.rank() != 4 || tensor.numel() == 0) {
    throw InputError(fmt::format("{} must have 4 axes (batch, heads, length, dim), none of size 0, got shape {}", name,
                                 format_dims(tensor.shape())));
  }
  if (!is_float(tensor.dtype())) {
    throw InputError(fmt::format("{} must be bf16, fp16, fp32 or fp64, got {}", name, dtype_name(tensor.dtype())));
  }
  if (tensor.dtype() != dtype) {
    throw InputError(
        fmt::format("{} must have q's dtype ({}), got {}", name, dtype_name(dtype), dtype_name(tensor.dtype())));
  }
}

void require_same_size(int axis, std::string_view what, std::string_view name, const Tensor& tensor,
                       std::string_view other_name, const Tensor& other) {
  if (tensor.size(axis) == other.size(axis)) return;
  throw InputError(
      fmt::format("{} must have {}'s {} ({}), got {}: as (batch, heads, length, dim), {} is {} and {} is {}", name,
                  other_name, what, other.size(axis), tensor.size(axis), name, format_dims(tensor.shape()), other_name,
                  format_dims(other.shape())));
}

}  // namespace

Shape attention_shape(const Tensor& q, const Tensor& k, const Tensor& v) {
  require_input("q", q, q.dtype());
  require_input("k", k, q.dtype());
  require_input("v", v, q.dtype());
  require_same_size(0, "batch size", "k", k, "q", q);
  require_same_size(3, "head dim", "k", k, "q", q);
  require_same_size(0, "batch size", "v", v, "k", k);
  require_same_size(1, "head count", "v", v, "k", k);
  require_same_size(2, "length", "v", v, "k", k);
  if (q.size(1) % k.size(1) != 0) {
    throw InputError(
        fmt::format("k's head count must divide q's ({}), got {}: as (batch, heads, length, dim), q is {} "
                    "and k is {}",
                    q.size(1), k.size(1), format_dims(q.shape()), format_dims(k.shape())));
  }
  return {q.size(0), q.size(1), k.size(1), q.size(2), k.size(2), q.size(3), v.size(3)};
}

Problem::Problem(Tensor q, Tensor k, Tensor v, const std::optional<Mask>& mask, const ScoreTerms& terms)
    : q_(std::move(q)),
      k_(std::move(k)),
      v_(std::move(v)),
      shape_(attention_shape(q_, k_, v_)),
      mask_(mask ? *mask : Mask::full(shape_.mask_shape())),
      terms_(resolve(terms, shape_)) {
  if (mask_.shape() != shape_.mask_shape()) {
    throw InputError(fmt::format("mask must have the shape (batch, heads, Lq, Lk) = {}, got {}",
                                 format_dims(shape_.mask_shape().dims()), format_dims(mask_.shape().dims())));
  }
  if (!terms_.bias) return;
  if (const auto shown = mask_from_additive(shape_.mask_shape(), *terms_.bias)) {
    mask_ = mask ? intersect(mask_, *shown) : *shown;
  }
}

Problem Problem::with_inputs(Tensor q, Tensor k, Tensor v) const {
  attention_shape(q, k, v);
  if (q.shape() != q_.shape() || k.shape() != k_.shape() || v.shape() != v_.shape()) {
    throw InputError(fmt::format("q, k and v must keep the shapes of {}, got {}, {} and {}", describe(),
                                 format_dims(q.shape()), format_dims(k.shape()), format_dims(v.shape())));
  }
  Problem problem = *this;
  problem.q_ = std::move(q);
  problem.k_ = std::move(k);
  problem.v_ = std::move(v);
  problem.dout_.reset();
  return problem;
}

Problem Problem::with_dout(Tensor dout) const {
  require_input("dout", dout, dtype());
  if (dout.shape() != shape_.out_dims()) {
    throw InputError(fmt::format("dout must have the output's shape {}, got {}", format_dims(shape_.out_dims()),
                                 format_dims(dout.shape())));
  }
  Problem problem = *this;
  problem.dout_ = std::move(dout);
  return problem;
}

std::string Problem::describe() const {
  const auto both = [](Index a, Index b) { return a == b ? fmt::format("{}", a) : fmt::format("{}/{}", a, b); };
  return fmt::format("{} {}x{}x{}x{}", dtype_name(dtype()), shape_.batch, both(shape_.q_heads, shape_.kv_heads),
                     both(shape_.q_len, shape_.kv_len), both(shape_.head_dim, shape_.value_dim));
}

}  // namespace attnparity::inline call
