#include "framework/call/problem/edits.hpp"

#include <algorithm>

#include "framework/call/storage/pages.hpp"

namespace attnparity::inline call {
namespace {

Tensor repeated_along(const Tensor& tensor, int axis, Index repeats) {
  Dims shape = tensor.shape();
  Dims apart = shape;
  apart.insert(apart.begin() + axis + 1, repeats);
  shape[axis] *= repeats;
  return tensor.unsqueezed(axis + 1).broadcast_to(apart).reshaped(shape);
}

Tensor repeated_heads(const Tensor& tensor, Index repeats) {
  Dims shape = tensor.shape();
  Dims strides = tensor.strides();
  const Index heads_span = strides[1] * shape[1];
  for (const int axis : {0, 2, 3}) strides[axis] *= strides[axis] >= heads_span && heads_span > 0 ? repeats : 1;
  shape[1] *= repeats;
  Tensor repeated = aligned_like(tensor, shape, strides);
  for (Index first = 0; first < repeats; ++first) repeated.sliced(1, first, shape[1], repeats).assign(tensor);
  return repeated;
}

}  // namespace

bool is_contiguous(const Problem& problem) {
  return std::ranges::all_of(
      operand_fields, [&](const OperandField& field) { return (problem.stored().*field.tensor).is_contiguous(); });
}

bool is_plain(const Problem& problem) {
  return !problem.shape().lengths && !problem.dropout() && !is_scaled(problem.stored());
}

Problem with_terms(const Problem& problem, const ScoreTerms& terms) {
  return problem.restated(problem.stated_mask(), terms);
}

Problem with_mask(const Problem& problem, const std::optional<Mask>& mask) {
  return problem.restated(mask, problem.terms());
}

Problem with_dtype(const Problem& problem, DType dtype) {
  if (dtype == problem.dtype()) return problem;
  Operands operands = problem.stored();
  operands.dtype = dtype;
  for (const OperandField& field : operand_fields) {
    Tensor& tensor = operands.*field.tensor;
    if (is_quantised(tensor.dtype())) continue;
    tensor =
        is_paged(operands.storage, field.tokens) ? copy_of_pool(problem.resolved(), tensor, dtype) : tensor.to(dtype);
  }
  return problem.with_operands(std::move(operands));
}

Problem with_packed_inputs(const Problem& problem, const std::vector<int>& order) {
  Operands operands = problem.stored();
  for (const OperandField& field : operand_fields) {
    if (!is_scattered(operands.storage, field.tokens)) operands.*field.tensor = packed(operands.*field.tensor, order);
  }
  return problem.with_operands(std::move(operands));
}

Problem with_repeated_kv_heads(const Problem& problem) {
  const Index repeats = problem.shape().q_heads / problem.shape().kv_heads;
  if (repeats == 1) return problem;
  Operands operands = problem.stored();
  for (const OperandField& field : operand_fields) {
    if (auto& descale = operands.storage.*field.descale) descale = repeated_along(*descale, 1, repeats);
    if (field.tokens == Tokens::queries) continue;
    Tensor& tensor = operands.*field.tensor;
    if (operands.storage.block_table) {
      Dims shape = tensor.shape();
      shape[2] *= repeats;
      const Tensor pool = Tensor::sparse_zeros(tensor.dtype(), shape);
      for (const Index page : live_pages(problem.resolved()))
        pool.sliced(0, page, page + 1).assign(repeated_along(tensor.sliced(0, page, page + 1), 2, repeats));
      tensor = pool;
    } else {
      tensor = operands.storage.cu_seqlens_k ? repeated_along(tensor, 1, repeats) : repeated_heads(tensor, repeats);
    }
  }
  return problem.with_operands(std::move(operands));
}

}  // namespace attnparity::inline call
