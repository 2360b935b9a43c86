#pragma once

#include <optional>
#include <string>
#include <vector>

#include "framework/call/dump/call_tensors.hpp"
#include "framework/judge/trial.hpp"
#include "framework/record/report.hpp"

namespace attnparity::inline runs {

/// Where the user called from, in whose words a remedy is given.
enum class Front { program, python, cpp };

struct CheckOptions {
  Front front = Front::program;
  std::optional<Index> sample_rows = {};  ///< Judges only about this many rows of each head, and names no cause.
  std::optional<DType> out_dtype = {};    ///< The kernel is meant to round its results to this narrower dtype.
  Closeness closeness = {};               ///< For the pairs of outputs; it has no part in the verdict.
  CaseLabel label = {"call"};
  std::string note_prefix = {};  ///< What each note begins with.
};

/// The check of every front: judges the outputs of one call, with one reference for all, and diagnoses those that
/// fail. Throws InputError if one does not fit the problem.
Report check(const Problem& problem, const std::vector<SavedOutput>& outputs, const OracleFactory& make_oracle,
             const CheckOptions& options = {});

/// The verdicts of `output` alone on another reading of its call. A reading that is plainly wrong costs only a sample
/// of its rows.
std::vector<Result> judge_other_reading(const Problem& problem, const SavedOutput& output,
                                        const OracleFactory& make_oracle, std::optional<Index> sample_rows);

/// On a bias of only 0 and 1, which is almost never meant.
std::optional<std::string> remark_on_bias(const Problem& problem);

/// Makes a failure inconclusive, since the call may not have been read as it was meant.
void withdraw_failure(Result& result, const std::string& reason);

/// Whether `a` has fewer digits than `b`. Both are floating-point types.
bool is_narrower(DType a, DType b);

}  // namespace attnparity::inline runs
