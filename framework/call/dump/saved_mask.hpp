#pragma once

#include <optional>
#include <string>
#include <vector>

#include "framework/call/dump/layers.hpp"
#include "framework/call/dump/settings.hpp"
#include "framework/call/mask/mask.hpp"

namespace attnparity::inline call {

/// All that hides keys from a saved call, or adds to its scores pair by pair.
struct SavedMask {
  std::optional<Mask> mask;        ///< The intersection of `parts`.
  std::vector<std::string> parts;  ///< In words: "causal (top-left)".
  std::optional<Tensor> bias;      ///< The tensor `bias`, or an additive `mask` that does more than hide.
  Doubts doubts;
};

/// The tensors `in_score_mod`, by their full names, are neither a mask nor a bias. Throws InputError.
SavedMask read_mask(const LayerReader& reader, const CallSettings& settings, const Resolved& call,
                    const std::set<std::string>& in_score_mod);

}  // namespace attnparity::inline call
