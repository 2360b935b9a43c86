#pragma once

#include <limits>
#include <optional>

#include "framework/call/backend/backend.hpp"

namespace attnparity::faulty {

inline constexpr float never = std::numeric_limits<float>::infinity();

/// How the kernel takes each step, in the order of the steps. The defaults are honest under the profile `fused`.
struct Steps {
  enum class Guard { every_row, not_in_division, not_in_exp };
  enum class Lse { natural, base_2, base_2_sum };

  Index tile_keys = 64;
  Index splits = 1;

  std::optional<DType> dot_type = {};    ///< q.k is rounded to this before it is scaled.
  std::optional<DType> score_type = {};  ///< The finished score is rounded to this.
  bool cap_after_bias = false;
  float hidden_score = -never;

  float first_maximum = -never;
  /// The running output, or the running sum, is rescaled only if the maximum grew by this much.
  float rescale_output_from = 0;
  float rescale_sum_from = 0;
  bool truncate_weights = false;
  bool round_running_output = false;  ///< To the input type, after each tile.
  bool round_running_sum = false;
  Guard guard = Guard::every_row;  ///< Where a row that has seen no key is kept from NaN.

  Index padding_keys = 0;    ///< Keys with score 0 and value 0, for each row that sees the last key.
  float merge_exponent = 1;  ///< Splits are weighted by their mass to this power.
  bool truncate_output = false;
  Lse lse = Lse::natural;

  /// How many at the end of each axis of the output are never stored.
  Index unstored_heads = 0;
  Index unstored_rows = 0;
  Index unstored_channels = 0;
};

/// How the backward pass takes the steps that are its own. The defaults are honest.
struct BackwardSteps {
  /// The rowsum(dO x O) that a query is given: its own, none, or that of its place in the first tile or head.
  enum class Delta { own, dropped, first_tile, first_head };
  /// The query heads of a group whose parts reach dK and dV.
  enum class Group { all, last, all_but_last };

  Delta delta = Delta::own;
  Index delta_channels = std::numeric_limits<Index>::max();  ///< The rowsum stops after this many.
  bool cap_slope = true;                                     ///< dS is multiplied by the softcap's derivative.
  Group group = Group::all;
  bool scale_dk = true;
  float dq_factor = 1;
};

/// What the kernel is given. A fault edits one member.
struct Call {
  explicit Call(const Problem& problem)
      : q(problem.q()), k(problem.k()), v(problem.v()), mask(problem.mask()), terms(problem.terms()) {}
  Shape shape() const { return attention_shape(q, k, v); }

  Tensor q;
  Tensor k;
  Tensor v;
  Mask mask;
  ScoreTerms terms;
  Index (*kv_head)(Index q_head, const Shape& shape) = [](Index h, const Shape& shape) { return shape.kv_head(h); };
  Steps steps = {};
  BackwardSteps backward = {};
};

/// A tiled online softmax in fp32, which rounds P and the output to the input type.
Outputs forward(const Call& call);

/// Rebuilds P from the saved LSE and takes delta from the saved output, as FlashAttention-2 does. It sums in fp32, and
/// rounds P, dS and the gradients to the input type.
Gradients backward(const Call& call, const Outputs& saved, const Tensor& dout);

}  // namespace attnparity::faulty
