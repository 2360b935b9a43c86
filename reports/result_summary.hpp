#pragma once

#include <string>
#include <vector>

#include "reports/summary.hpp"

// Sentences about results and masks that the one screen shares with the longer formats.

namespace attnparity {

/// For each backend, why it did not run: "flash (2 results, the first): It takes 16-bit inputs."
std::vector<std::string> refusal_sentences(const Report& report);

/// What passing results say of themselves, such as what their inputs could not have shown. Each once.
std::vector<std::string> remarks_of_passes(const Report& report);

/// "It also fails at layer 2 out and lse.", of all but the first of one backend's failures; empty if there is one.
std::string describe_further(const Group<Result>& failures, const Report& report);

/// "batch 0; heads 0-3; rows 16-31 and 48"; empty if no axis is known.
std::string describe_where(const Where& where);

/// Empty if the two forms agree.
std::string describe_disagreement(const MaskComparison& comparison);

/// How far the end of a curve's stack is from fp64's, as figures. Each is empty where the stack has no such thing.
struct CurveOutcome {
  std::string output_rel_l2;
  std::string loss_difference;
};
CurveOutcome outcome_of(const Curve& curve, const Amplification& stack);

}  // namespace attnparity
