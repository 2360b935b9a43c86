#include "framework/call/dump/call_tensors.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "framework/base/core/error.hpp"
#include "framework/call/dump/libraries.hpp"
#include "framework/call/dump/saved_results.hpp"
#include "framework/call/dump/saved_storage.hpp"

namespace attnparity::inline call {
namespace {

/// The size of a head in the last axis of q, k or v, where that holds them all.
Index merged_dim(const LayerReader& reader, const std::string& name, Index q_heads) {
  const auto width = [&](const char* input) {
    const NamedTensor tensor = reader.tensor(input).value();
    if ((tensor.value.rank() == 2 || tensor.value.rank() == 3) && tensor.value.numel() > 0)
      return tensor.value.shape().back();
    throw InputError(fmt::format("with --heads, {} must have 2 or 3 axes, the last of heads x dim, got shape {}",
                                 tensor.name, format_dims(tensor.value.shape())));
  };
  const auto quotient = [&](const char* input, Index divisor) {
    if (divisor > 0 && width(input) % divisor == 0) return width(input) / divisor;
    throw InputError(fmt::format("--heads {} does not fit the last axes of q, k and v: {}, {} and {}", q_heads,
                                 width("q"), width("k"), width("v")));
  };
  const Index head_dim = quotient("q", q_heads);
  const Index value_dim = quotient("v", quotient("k", head_dim));
  return name == "v" ? value_dim : head_dim;
}

Tensor read_input(const LayerReader& reader, const std::string& name, const Layout& layout,
                  const CallSettings& settings) {
  const NamedTensor saved = name == "q" ? reader.tensor(name).value() : with_tokens_before_heads(reader, name);
  Tensor input = with_batch_of_q(reader, saved, 3).value;
  if (settings.heads) {
    const Index dim = merged_dim(reader, name, *settings.heads);
    if (layout.axes[1] != 2)
      throw InputError(fmt::format("--heads needs the layout bshd or sbhd, got {}", layout.name));
    Dims dims = input.shape();
    dims.back() /= dim;
    dims.push_back(dim);
    input = input.reshaped(dims);
  }
  if (input.rank() == 4) return layout.to_bhsd(input);
  if (input.rank() == 3) return layout.to_bhsd(input.unsqueezed(layout.axes[0]));
  if (input.rank() == 2) return input.unsqueezed(0).unsqueezed(0);
  throw InputError(fmt::format("{} must have 4 axes ({}), or 3 without a batch, got shape {}",
                               reader.tensor(name)->name, layout.name, format_dims(input.shape())));
}

SavedInput read_operand(const LayerReader& reader, const OperandField& field, const Storage& storage, Layout layout,
                        const CallSettings& settings) {
  const std::string name(field.name);
  if (is_paged(storage, field.tokens)) return {with_tokens_before_heads(reader, name).value, layout};
  // As for `check`, a layout is that of the dense tensors. Format 1 lets it turn a call that is all packed.
  const bool turns_packed =
      !reader.dump().is_format_2 && storage.cu_seqlens_q && storage.cu_seqlens_k && !storage.block_table;
  if (is_scattered(storage, field.tokens) && reader.tensor(name)->value.rank() == 3 && !turns_packed)
    layout = parse_layout("thd");
  return {read_input(reader, name, layout, settings), layout};
}

/// [tokens, heads, dim]. A library's callers pad their tokens past the last offset, for CUDA graphs.
Tensor packed_tokens(const LayerReader& reader, std::string_view name, const Tensor& view, const Tensor& offsets) {
  if (view.size(0) != 1) {
    throw InputError(fmt::format("with cu_seqlens, {} must be packed tokens or a batch of 1, got a batch of {}", name,
                                 view.size(0)));
  }
  const Tensor tokens = without_axis(view, 0).permuted({1, 0, 2});
  const double end = offsets.rank() == 1 && offsets.size(0) > 0 ? offsets.at({offsets.size(0) - 1}) : 0;
  const bool is_padded = end >= 1 && end < tokens.size(0) && library_of(reader) != Library::none;
  return is_padded ? tokens.sliced(0, 0, static_cast<Index>(end)) : tokens;
}

/// Where q, k and v are all quantised, only an output shows what the kernel returns.
DType dtype_of_outputs(const LayerReader& reader) {
  const std::vector<std::string>& suffixes = reader.layer().output_suffixes;
  const auto is_fp16 = [&](const std::string& own) {
    return reader.own_tensor("out" + own)->value.dtype() == DType::fp16;
  };
  return !suffixes.empty() && std::ranges::all_of(suffixes, is_fp16) ? DType::fp16 : DType::bf16;
}

}  // namespace

NamedTensor with_batch_of_q(const LayerReader& reader, NamedTensor tensor, int inner_rank) {
  const Dims q_dims = reader.tensor("q")->value.shape();
  if (q_dims.size() <= 4) return tensor;
  return {tensor.name, with_one_batch_axis(tensor.name, tensor.value, {q_dims.begin(), q_dims.end() - 3}, inner_rank)};
}

Tensor with_padded_sequences(const Problem& problem, Role role, const Tensor& result) {
  const Tokens tokens = tokens_of(role);
  const Operands& stored = problem.stored();
  if (role == Role::parameter || !cu_seqlens(stored.storage, tokens)) return result;
  const Tensor by_head = without_axis(result, 0).sliced(1, 0, (tokens == Tokens::keys ? stored.k : stored.q).size(0));
  return padded_result(problem, role, role == Role::lse ? by_head : by_head.permuted({1, 0, 2}));
}

CallTensors read_call_tensors(const LayerReader& reader, const CallSettings& settings, const Layout& layout) {
  Operands operands;
  operands.storage = read_storage(reader, settings);
  operands.dtype = dtype_of_outputs(reader);
  const Storage& storage = operands.storage;
  std::vector<SavedInput> inputs;
  for (const OperandField& field : operand_fields) {
    const Tensor& view = inputs.emplace_back(read_operand(reader, field, storage, layout, settings)).view;
    const std::optional<Tensor>& offsets = cu_seqlens(storage, field.tokens);
    const bool is_packed = offsets && !is_paged(storage, field.tokens);
    operands.*field.tensor = is_packed ? packed_tokens(reader, field.name, view, *offsets) : view;
  }
  if (storage.cu_seqlens_q && !is_scattered(storage, Tokens::keys) && reader.tensor("k")->value.rank() == 3)
    throw InputError("missing cu_seqlens_k: save cu_seqlens, or both cu_seqlens_q and cu_seqlens_k");
  CallTensors tensors{resolve(operands)};
  if (const Index saved = inputs[0].view.size(2); storage.cu_seqlens_q && operands.q.size(0) < saved) {
    tensors.doubts.notes.push_back(
        fmt::format("the last {} of its {} tokens lie past cu_seqlens_q, so they were taken as padding, and not judged",
                    saved - operands.q.size(0), saved));
  }
  const int rank = reader.tensor("q")->value.rank() + (settings.heads ? 1 : 0);
  tensors.layouts =
      storage.cu_seqlens_q ? "packed" : fmt::format("{}{}", layout.name, rank < 4 ? " with no batch axis" : "");
  read_results(reader, settings, inputs, tensors);
  return tensors;
}

}  // namespace attnparity::inline call
