#pragma once

#include "framework/explain/diagnosis/backward/replay.hpp"

namespace attnparity::inline explain {

/// What the parameters of a variant are fitted to.
struct BackwardClues {
  const Failure& failure;
  BackwardReplay& replay;
  bool dq_passed = false;
  std::vector<RowId> suspects = {};  ///< A few rows of dQ, the worst among them.
  /// In the order of Gradient: the factor that takes the reference closest to the gradient, if that failed.
  std::array<std::optional<double>, 3> gains = {};
};

using BackwardVariants = std::vector<BackwardVariant>;

/// The bugs that could have given such gradients, the plainest of each kind first. They refer to `clues`.
BackwardVariants bug_variants(const BackwardClues& clues);
/// The roundings to that type which depend only on the inputs and the output, and so can be replayed.
BackwardVariants rounding_variants(DType type);

}  // namespace attnparity::inline explain
