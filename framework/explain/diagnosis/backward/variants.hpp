#pragma once

#include <optional>
#include <vector>

#include "framework/explain/diagnosis/backward/replay.hpp"

namespace attnparity::inline explain {

/// What the parameters of a variant are fitted to.
struct BackwardClues {
  const Problem& problem;
  BackwardReplay& replay;
  const std::optional<Tensor>& dq;  ///< The backend's.
  bool dq_passed = false;
  std::vector<RowId> suspects = {};  ///< A few rows of dQ, the worst among them.
  /// The factor that takes the reference closest to the gradient, if that failed.
  std::optional<double> dq_gain = {};
  std::optional<double> dk_gain = {};
};

/// The faults that could have given such gradients, the plainest of each kind first. They refer to `clues`.
std::vector<BackwardVariant> backward_variants(const BackwardClues& clues);

}  // namespace attnparity::inline explain
