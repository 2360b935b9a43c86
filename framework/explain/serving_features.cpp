#include "framework/explain/serving_features.hpp"

#include <algorithm>
#include <numeric>

#include "framework/call/mask/integers.hpp"
#include "framework/call/problem/edits.hpp"
#include "framework/call/storage/padding.hpp"
#include "framework/call/storage/pages.hpp"

namespace attnparity::inline explain {
namespace {

bool all_are(const std::vector<Index>& lengths, Index length) { return std::ranges::min(lengths) == length; }

std::optional<Problem> without_dropout(const Problem& problem) {
  return problem.dropout() ? std::optional(problem.with_dropout({})) : std::nullopt;
}

/// The keys are then packed if the queries are, and else a dense cache.
std::optional<Problem> without_pages(const Problem& problem) {
  Resolved call = problem.resolved();
  Storage& storage = call.operands.storage;
  if (!storage.block_table) return std::nullopt;
  storage.block_table.reset();
  const std::vector<Index>& lengths = call.shape.lengths->keys;
  const Index tokens = std::reduce(lengths.begin(), lengths.end());
  if (storage.cu_seqlens_q) storage.cu_seqlens_k = offsets_of(lengths).to(DType::i32);
  if (storage.cu_seqlens_q || all_are(lengths, call.shape.kv_len)) storage.kv_lengths.reset();
  for (Tensor* tensor : {&call.operands.k, &call.operands.v}) {
    const Tensor keys = padded(problem.resolved(), Tokens::keys, *tensor);
    *tensor = storage.cu_seqlens_k ? stored_as(call, Tokens::keys, keys,
                                               Tensor::zeros(keys.dtype(), {tokens, keys.size(1), keys.size(3)}))
                                   : keys.clone();
  }
  return problem.with_operands(call.operands);
}

std::optional<Problem> without_page_order(const Problem& problem) {
  if (!problem.stored().storage.block_table) return std::nullopt;
  const Operands ordered = with_ordered_pages(problem.resolved()).operands;
  const Operands& own = problem.stored();
  const bool is_same = bit_identical(*ordered.storage.block_table, *own.storage.block_table) &&
                       bit_identical(ordered.k, own.k) && bit_identical(ordered.v, own.v);
  return is_same ? std::nullopt : std::optional(problem.with_operands(ordered));
}

std::optional<Problem> without_quantisation(const Problem& problem) {
  if (!is_scaled(problem.stored())) return std::nullopt;
  Operands operands = problem.stored();
  for (const OperandField& field : operand_fields) {
    if (!is_scaled(operands, field)) continue;
    Tensor& tensor = operands.*field.tensor;
    const Tensor values = values_of(problem.resolved(), field, problem.dtype());
    tensor = is_scattered(operands.storage, field.tokens) ? stored_as(problem.resolved(), field.tokens, values, tensor)
                                                          : packed(values, memory_order(tensor));
    (operands.storage.*field.descale).reset();
  }
  return problem.with_operands(operands);
}

/// A dense Q has one length.
std::optional<Problem> without_packing(const Problem& problem) {
  Operands operands = problem.stored();
  Storage& storage = operands.storage;
  const Shape& shape = problem.shape();
  if (!(storage.cu_seqlens_q || storage.cu_seqlens_k) || !all_are(shape.lengths->queries, shape.q_len))
    return std::nullopt;
  for (const OperandField& field : operand_fields) {
    if (cu_seqlens(storage, field.tokens))
      operands.*field.tensor = padded(problem.resolved(), field.tokens, operands.*field.tensor).clone();
  }
  if (!all_are(shape.lengths->keys, shape.kv_len)) storage.kv_lengths = integer_list(shape.lengths->keys);
  storage.cu_seqlens_q = storage.cu_seqlens_k = std::nullopt;
  const Problem dense = problem.with_operands(operands);
  return problem.dout() ? dense.with_dout(problem.dout()->clone()) : dense;
}

std::optional<Problem> without_lengths(const Problem& problem) {
  Operands operands = problem.stored();
  if (!operands.storage.kv_lengths || is_scattered(operands.storage, Tokens::keys) ||
      !all_are(problem.shape().lengths->keys, problem.shape().kv_len))
    return std::nullopt;
  operands.storage.kv_lengths.reset();
  return problem.with_operands(operands);
}

}  // namespace

std::optional<Problem> ServingFeature::taken_from(const Problem& problem) const {
  return is_cheap_to_pad(problem) ? remove(problem) : std::nullopt;
}

std::span<const ServingFeature> serving_features() {
  static constexpr auto features = std::to_array<ServingFeature>({{"dropout", without_dropout},
                                                                  {"pages", without_pages},
                                                                  {"the pages' order and junk", without_page_order},
                                                                  {"quantisation", without_quantisation},
                                                                  {"packing", without_packing},
                                                                  {"kv_lengths", without_lengths}});
  return features;
}

bool is_cheap_to_pad(const Problem& problem) {
  const Shape& shape = problem.shape();
  const Index tokens = shape.q_heads * shape.q_len + shape.kv_heads * shape.kv_len;
  return static_cast<double>(shape.batch) * tokens * (shape.head_dim + shape.value_dim) <= 0x1p26;
}

}  // namespace attnparity::inline explain
