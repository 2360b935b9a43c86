#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "framework/call/problem/problem.hpp"
#include "framework/call/score/step.hpp"

namespace attnparity::inline call {

/// The steps that a call has, in order. It refers to the problem.
class ScoreProgram {
 public:
  ScoreProgram() = default;
  explicit ScoreProgram(const Problem& problem);

  /// Fills the row's scores, widths and details from its products.
  void run(ScoreRow& row) const;

  /// The steps that come after `step`, whether or not the call has that one.
  ScoreProgram after(const ScoreStep& step) const;
  bool empty() const { return steps_.empty(); }
  /// For steps after the scale: takes one query's scores of all its keys through them, but for those that are -inf.
  /// `slopes`, unless it is empty, gets their derivatives.
  void modify(Index b, Index h, Index q_idx, std::span<double> scores, std::span<double> slopes = {}) const;

  /// Whether two keys with the same q.k can have different scores.
  bool tells_keys_apart() const { return std::ranges::any_of(steps_, &ScoreStep::reads_positions); }
  /// How often eager code rounds dS on its way back through them.
  int backward_roundings() const;

 private:
  const Problem* problem_ = nullptr;
  std::vector<const ScoreStep*> steps_;
};

/// The same call with its additive score_mod, if it has one, summed into an fp32 bias. Throws InputError if that
/// would not fit in memory.
Problem with_score_mod_as_bias(const Problem& problem);

}  // namespace attnparity::inline call
