#include "framework/call/dump/packed.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "framework/base/core/error.hpp"
#include "framework/base/core/words.hpp"
#include "framework/call/mask/integers.hpp"
#include "framework/call/mask/span_rule.hpp"

namespace attnparity::inline call {
namespace {

class PackedRule final : public SpanRule {
 public:
  PackedRule(Packing packing, std::optional<Alignment> causal) : packing_(std::move(packing)), causal_(causal) {}

  bool visible(Index b, Index /*h*/, Index q_idx, Index kv_idx) const override {
    const Span keys = span(b, q_idx);
    return keys.begin <= kv_idx && kv_idx < keys.end;
  }

  MaskTraits traits() const override { return {.has_diagonal = causal_.has_value()}; }
  std::string describe() const override {
    return counted(std::ssize(packing_.q_starts) - 1, "packed sequence") +
           (causal_ ? fmt::format(", each causal ({})", alignment_name(*causal_)) : "");
  }

 private:
  Span span(Index /*b*/, Index q_idx) const override {
    const auto& [q_starts, kv_starts] = packing_;
    const Index next = std::ranges::upper_bound(q_starts, q_idx) - q_starts.begin();
    const Span all{kv_starts[next - 1], kv_starts[next]};
    if (!causal_) return all;
    const Index diagonal =
        q_idx + (*causal_ == Alignment::top_left ? all.begin - q_starts[next - 1] : all.end - q_starts[next]);
    return {all.begin, std::clamp(diagonal + 1, all.begin, all.end)};
  }

  Packing packing_;
  std::optional<Alignment> causal_;
};

std::vector<Index> read_starts(const LayerReader& reader, const std::string& name, Index tokens) {
  constexpr Index max_sequences = Index{1} << 24;
  auto found = reader.tensor(name);
  if (!found) found = reader.tensor("cu_seqlens");
  if (!found) throw InputError(fmt::format("missing {}: save cu_seqlens, or both cu_seqlens_q and cu_seqlens_k", name));
  const Tensor& tensor = found->value;
  if (is_float(tensor.dtype()) || tensor.rank() != 1 || tensor.size(0) < 2 || tensor.size(0) > max_sequences) {
    throw InputError(fmt::format("{} must be a list of 2 to {} integers, got {} {}", found->name, max_sequences,
                                 dtype_name(tensor.dtype()), format_dims(tensor.shape())));
  }
  std::vector<Index> starts = integer_values(tensor);
  if (starts.front() == 0 && starts.back() == tokens && std::ranges::is_sorted(starts)) return starts;
  throw InputError(fmt::format("{} must rise from 0 to the number of tokens ({}), got {:.100}", found->name, tokens,
                               format_dims(starts)));
}

}  // namespace

bool is_packed(const LayerReader& reader) {
  return reader.tensor("cu_seqlens_q") || reader.tensor("cu_seqlens_k") || reader.tensor("cu_seqlens");
}

std::optional<Packing> read_packing(const LayerReader& reader, const MaskShape& shape) {
  if (!is_packed(reader)) return std::nullopt;
  if (shape.batch != 1) {
    throw InputError(
        fmt::format("with cu_seqlens, q must be packed tokens or a batch of 1, got a batch of {}", shape.batch));
  }
  Packing packing{read_starts(reader, "cu_seqlens_q", shape.q_len), read_starts(reader, "cu_seqlens_k", shape.kv_len)};
  if (packing.q_starts.size() != packing.kv_starts.size()) {
    throw InputError(fmt::format("cu_seqlens_k must have as many entries as cu_seqlens_q ({}), got {}",
                                 packing.q_starts.size(), packing.kv_starts.size()));
  }
  if (packing.q_starts != packing.kv_starts && reader.tensor("alibi_slopes")) {
    throw InputError("alibi_slopes needs cu_seqlens_q and cu_seqlens_k to be equal: save the term as bias instead");
  }
  return packing;
}

Mask packed_mask(const MaskShape& shape, Packing packing, std::optional<Alignment> causal) {
  return {shape, std::make_shared<PackedRule>(std::move(packing), causal)};
}

}  // namespace attnparity::inline call
