#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "framework/judge/judge.hpp"

namespace attnparity::inline judge {

/// One call of a backend, not yet judged: outputs of the right shapes, or why there are none.
struct Attempt {
  std::optional<Outputs> outputs = {};
  /// Without outputs: unsupported, crashed, or fail for a wrong shape or mask.
  Verdict verdict = Verdict::inconclusive;
  std::string reason = {};
  /// The same two for the backward pass, where a problem with a dout has outputs but no gradients.
  Verdict backward_verdict = Verdict::inconclusive;
  std::string backward_reason = {};
  std::optional<Tensor> drawn_mask = {};  ///< Of a backend that draws its own for the problem's dropout.
};

/// The oracle of the call that was made: `asked`, or one that has the dropout mask that the backend drew.
std::shared_ptr<Oracle> oracle_for(const Attempt& attempt, std::shared_ptr<Oracle> asked);
/// The same, but `asked` is only borrowed.
std::shared_ptr<Oracle> oracle_for(const Attempt& attempt, Oracle& asked);

/// Runs the backward pass too if the problem has a dout. A dropout mask that the backend draws is recovered and tested
/// first. A refusal, a crash or a wrongly shaped output is returned. InputError, which blames the problem, passes
/// through.
Attempt attempt(Backend& backend, const Problem& problem);

/// Where in a run a call was made.
struct CaseLabel {
  std::string case_name;
  Index layer = 0;
};

struct Trial {
  Attempt attempt;
  std::vector<Result> results;  ///< Never empty, and `out` comes first.
};

/// Judges, under the backend's own profile, an attempt that it made on the oracle's problem.
std::vector<Result> judge_attempt(const Attempt& attempt, const Backend& backend, Oracle& oracle,
                                  const CaseLabel& label, const JudgeOptions& options = {});

/// Runs the backend on the oracle's problem and judges it.
Trial run_trial(Backend& backend, Oracle& oracle, const CaseLabel& label, const JudgeOptions& options = {});

}  // namespace attnparity::inline judge
