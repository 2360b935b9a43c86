#pragma once

#include "framework/runs/compare/call_log.hpp"
#include "framework/runs/compare/comparison.hpp"

namespace attnparity::inline runs {

/// What the runs of a comparison return.
enum class Returned { outputs, gradients, decoding };

/// The side to which the others are held: the first that has not failed, and is promoted if any is.
const RunSide& standard_side(const RunComparison& comparison, const CallLog& log);

/// Adds to `log` the verdicts on whole runs, once all their calls are judged: who differs and who is to blame, and
/// whose real run is far from its promoted one. A side that is not blamed gets no failing result.
void conclude(const RunComparison& comparison, Returned returned, CallLog& log);

/// Records `difference` as the first, unless an earlier one is known.
void offer_difference(const Difference& difference, CallLog& log);

/// A result that is of a whole run.
Result run_result(const CallLog& log, Returned returned, const std::string& name, Verdict verdict, std::string reason);

}  // namespace attnparity::inline runs
