#pragma once

#include <string>

#include "framework/record/report.hpp"
#include "framework/runs/compare/comparison.hpp"

namespace attnparity::inline runs {

/// Answers the questions that users ask of two runs, from a report that has all else. It also settles the first
/// difference, which a failing call may be, and what the report covers.
void add_findings(const RunComparison& comparison, Report& report);

/// "attends to 3 query-key pairs that the model hides; the first is ...".
std::string describe_misreading(const MaskMisreading& misreading);

}  // namespace attnparity::inline runs
