#pragma once

#include "framework/record/report.hpp"
#include "framework/runs/compare/comparison.hpp"

namespace attnparity::inline runs {

/// For a report that has all its results: settles the first difference, which a failing call may be, and what the
/// report covers.
void complete_runs_record(const RunComparison& comparison, Report& report);

}  // namespace attnparity::inline runs
