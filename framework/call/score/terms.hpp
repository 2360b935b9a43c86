#pragma once

#include <optional>

#include "framework/call/problem/shape.hpp"
#include "framework/call/score/score_mod.hpp"

namespace attnparity::inline call {

/// What turns q.k into a score. fields.cpp has their order and their shapes, and each step's file what it computes.
struct ScoreTerms {
  std::optional<double> scale = {};    ///< 1 / sqrt(D) if absent.
  std::optional<double> softcap = {};  ///< 0 is none, as in FlashAttention.
  std::optional<Tensor> alibi_slopes = {};
  std::optional<Tensor> bias = {};  ///< -inf and its dtype's minimum mask.
  /// One more score in the softmax's sum and in the LSE, whose value is 0.
  std::optional<Tensor> sinks = {};
  std::optional<ScoreMod> score_mod = {};
};

}  // namespace attnparity::inline call
