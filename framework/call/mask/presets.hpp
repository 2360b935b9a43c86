#pragma once

#include <optional>
#include <string>
#include <vector>

#include "framework/base/tensor/tensor.hpp"
#include "framework/call/mask/alignment.hpp"
#include "framework/call/mask/mask.hpp"

namespace attnparity::inline call {

enum class Side { left, right };

// Each of these validates its arguments against the shape and throws InputError. Per-token tensors are
// [batch or 1, length], or [length].

Mask causal_mask(const MaskShape& shape, Alignment alignment);
/// The key on the diagonal, `before` keys ahead of it and `after` keys past it.
Mask window_mask(const MaskShape& shape, Index before, Index after, Alignment alignment);
/// How far before and after the diagonal a key may lie, inclusively. -1 leaves a side open.
struct Window {
  Index left = -1;
  Index right = -1;
};
/// "LEFT,RIGHT", in brackets or not. A side may also be None.
Window parse_window(std::string_view text);
/// What `is_causal`, `window` and `alignment` say together; nothing if they hide no key.
std::optional<Mask> band_mask(const MaskShape& shape, bool is_causal, Window window, Alignment alignment);
/// Causal (bottom-right), and every query sees the first `prefix_len` keys.
Mask prefix_lm_mask(const MaskShape& shape, Index prefix_len);
/// Tokens see their own document, in both directions. With Lq < Lk the queries are the last Lq tokens.
Mask document_mask(const MaskShape& shape, const Tensor& document_id);
/// Batch entry b has `valid_keys[b]` keys, with padding on the given side.
Mask padding_mask(const MaskShape& shape, const std::vector<Index>& valid_keys, Side side);
/// Hides the queries and keys past the shape's lengths.
Mask lengths_mask(const MaskShape& shape);
/// Within a sample: causal, and tokens of modality 1 see each other in both directions.
Mask mixed_modality_mask(const MaskShape& shape, const Tensor& sample_id, const Tensor& modality);
/// Of the keys that `base` shows a query, the `k` of largest `key_values` [batch, heads, Lk]; ties go to the first.
Mask top_k_mask(const Mask& base, const Tensor& key_values, Index k);

/// Visible in both.
Mask intersect(const Mask& a, const Mask& b);
/// Visible in either.
Mask unite(const Mask& a, const Mask& b);

struct PresetInfo {
  std::string name;
  std::string description;
};
std::vector<PresetInfo> mask_presets();

}  // namespace attnparity::inline call
