#pragma once

#include <string>

#include "framework/record/report.hpp"
#include "framework/runs/compare/comparison.hpp"

namespace attnparity::inline runs {

/// Answers the questions that users ask of two runs, from a report that has all else. It does complete_runs_record()
/// first.
void add_findings(const RunComparison& comparison, Report& report);

/// "attends to 3 query-key pairs that the model hides; the first is ...".
std::string describe_misreading(const MaskMisreading& misreading);

}  // namespace attnparity::inline runs
