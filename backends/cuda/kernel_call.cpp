#include "backends/cuda/kernel_call.hpp"

#include <algorithm>
#include <numbers>
#include <utility>

#include "backends/backward_inputs.hpp"
#include "backends/cuda/transposed_mask.hpp"
#include "framework/call/mask/dense.hpp"

namespace attnparity {
namespace {

/// A tensor read from a file may start at any byte, but a GPU loads only aligned elements.
Tensor with_aligned_elements(const Tensor& tensor) {
  if (reinterpret_cast<std::uintptr_t>(tensor.bytes()) % size_bytes(tensor.dtype()) == 0) return tensor;
  return tensor.unbroadcast().clone().broadcast_to(tensor.shape());
}

}  // namespace

KernelCall::KernelCall(const KernelTarget& target, const Problem& problem) : target_(target), problem_(problem) {
  const Shape& shape = problem.shape();
  const ScoreTerms& terms = problem.terms();
  attention_ = {.batch = shape.batch,
                .q_heads = shape.q_heads,
                .heads_per_kv_head = shape.q_heads / shape.kv_heads,
                .q_len = shape.q_len,
                .kv_len = shape.kv_len,
                .head_dim = shape.head_dim,
                .value_dim = shape.value_dim,
                .q = view_of(problem.q()),
                .k = view_of(problem.k()),
                .v = view_of(problem.v()),
                .scale = static_cast<float>(problem.scale()),
                .softcap = static_cast<float>(terms.softcap.value_or(0)),
                .bias = terms.bias ? view_of(*terms.bias) : kernels::View{},
                .alibi_slopes = floats_of(terms.alibi_slopes),
                .sinks = floats_of(terms.sinks),
                .scale_log2e = static_cast<float>(problem.scale() * std::numbers::log2e),
                .out = allocate(problem.dtype(), shape.out_dims()),
                .lse = allocate_floats(shape.lse_dims())};
}

const void* KernelCall::share(const void* host, std::size_t bytes) {
  return buffers_.emplace_back(target_.share(host, bytes)).get();
}

template <class T>
const T* KernelCall::share(const std::vector<T>& values) {
  return static_cast<const T*>(share(values.data(), values.size() * sizeof(T)));
}

/// The address of element (0, ..., 0) on the target.
const void* KernelCall::share(const Tensor& tensor) {
  tensors_.push_back(tensor);
  const auto item_bytes = static_cast<Index>(size_bytes(tensor.dtype()));
  const auto [begin_elems, end_elems] = tensor.extent();
  const void* lowest = share(tensor.bytes() + begin_elems * item_bytes, (end_elems - begin_elems) * item_bytes);
  return static_cast<const std::byte*>(lowest) - begin_elems * item_bytes;
}

kernels::View KernelCall::view_of(const Tensor& tensor) {
  const Tensor aligned = with_aligned_elements(tensor);
  return {share(aligned), aligned.dtype(), aligned.stride(0), aligned.stride(1), aligned.stride(2), aligned.stride(3)};
}

kernels::BlockMaskView KernelCall::view_of(BlockMask mask) {
  const BlockMask& kept = block_masks_.emplace_back(std::move(mask));
  return {.row_begin = share(kept.row_begin),
          .blocks = share(kept.blocks),
          .bitmaps = share(kept.bitmaps),
          .batch_stride = kept.row(1, 0, 0),
          .head_stride = kept.row(0, 1, 0)};
}

const float* KernelCall::floats_of(const std::optional<Tensor>& tensor) {
  return tensor ? static_cast<const float*>(share(tensor->to(DType::fp32).clone())) : nullptr;
}

void* KernelCall::allocate(DType dtype, const Dims& shape) {
  const KernelTarget::Buffer buffer = target_.allocate(element_count(shape) * size_bytes(dtype));
  buffers_.push_back(buffer);
  return buffer.get();
}

float* KernelCall::allocate_floats(const Dims& shape) { return static_cast<float*>(allocate(DType::fp32, shape)); }

Tensor KernelCall::fetch(const void* buffer, DType dtype, const Dims& shape) const {
  Tensor tensor = Tensor::zeros(dtype, shape);
  target_.copy_to_host(tensor.bytes(), buffer, tensor.numel() * size_bytes(dtype));
  return tensor;
}

kernels::FusedArguments KernelCall::fused_arguments(bool aligned) {
  return {.attention = attention_, .mask = view_of(block_mask(problem_.mask())), .aligned = aligned};
}

kernels::MathArguments KernelCall::math_arguments(DType working_type, Index most_scores) {
  const Shape& shape = problem_.shape();
  const Index rows = std::clamp<Index>(most_scores / shape.kv_len, 1, shape.q_len);
  const Index heads = std::clamp<Index>(most_scores / shape.kv_len / rows, 1, shape.q_heads);
  const Tensor mask = dense_mask(problem_.mask()).broadcast_to(problem_.mask().shape().dims());
  return {.attention = attention_,
          .mask = view_of(mask),
          .working_type = working_type,
          .chunk = {heads, rows},
          .scores = allocate_floats({heads, rows, shape.kv_len})};
}

Outputs KernelCall::outputs() const {
  return {fetch(attention_.out, problem_.dtype(), problem_.shape().out_dims()),
          fetch(attention_.lse, DType::fp32, problem_.shape().lse_dims())};
}

void KernelCall::prepare_backward() {
  require_dout(problem_);
  backward_ = {.dout = view_of(*problem_.dout()),
               .dq = allocate(problem_.dtype(), problem_.q().shape()),
               .dk = allocate(problem_.dtype(), problem_.k().shape()),
               .dv = allocate(problem_.dtype(), problem_.v().shape())};
}

kernels::FusedBackwardArguments KernelCall::fused_backward_arguments(kernels::ScoreSteps steps,
                                                                     const Outputs& forward) {
  const Shape& shape = problem_.shape();
  require_backward_inputs(problem_, forward, /*needs_lse=*/true);
  prepare_backward();
  BlockMask mask = block_mask(problem_.mask());
  const kernels::BlockMaskView transposed_mask = view_of(transposed(mask));
  return {.attention = attention_,
          .backward = backward_,
          .mask = view_of(std::move(mask)),
          .transposed_mask = transposed_mask,
          .steps = steps,
          .out = view_of(forward.out),
          .lse = floats_of(forward.lse),
          .delta = allocate_floats(shape.lse_dims())};
}

kernels::MathBackwardArguments KernelCall::math_backward_arguments(DType working_type, Index most_scores) {
  const Shape& shape = problem_.shape();
  prepare_backward();
  const kernels::MathArguments forward =
      math_arguments(working_type, std::min(most_scores, shape.q_len * shape.kv_len));
  const auto group_sum = [&](Index dim) {
    return kernels::GroupSum{allocate_floats({shape.kv_len, dim}), allocate_floats({shape.kv_len, dim})};
  };
  return {.forward = forward,
          .backward = backward_,
          .weights = allocate_floats({forward.chunk.rows, shape.kv_len}),
          .dweights = allocate_floats({forward.chunk.rows, shape.kv_len}),
          .dk = group_sum(shape.head_dim),
          .dv = group_sum(shape.value_dim)};
}

Gradients KernelCall::gradients() const {
  return {fetch(backward_.dq, problem_.dtype(), problem_.q().shape()),
          fetch(backward_.dk, problem_.dtype(), problem_.k().shape()),
          fetch(backward_.dv, problem_.dtype(), problem_.v().shape())};
}

}  // namespace attnparity
