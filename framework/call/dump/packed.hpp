#pragma once

#include <optional>
#include <vector>

#include "framework/call/dump/layers.hpp"
#include "framework/call/mask/alignment.hpp"
#include "framework/call/mask/mask.hpp"

namespace attnparity::inline call {

/// Sequences laid end to end in a batch of 1. Sequence i has the queries [q_starts[i], q_starts[i + 1]).
struct Packing {
  std::vector<Index> q_starts;
  std::vector<Index> kv_starts;
};

bool is_packed(const LayerReader& reader);

/// From `cu_seqlens`, or `cu_seqlens_q` and `cu_seqlens_k`; nothing without them. Throws InputError.
std::optional<Packing> read_packing(const LayerReader& reader, const MaskShape& shape);

/// A query sees the keys of its own sequence. A causal mask is aligned within each sequence.
Mask packed_mask(const MaskShape& shape, Packing packing, std::optional<Alignment> causal);

}  // namespace attnparity::inline call
