#pragma once

#include <vector>

#include "framework/runs/gate/experiments.hpp"

namespace attnparity::inline runs {

/// Those of the cases and of their calls, in the order in which rules are worded.
std::vector<const Axis*> axes_of_rules(const std::vector<Axis>& axes);

/// Makes a failing case as plain as it can be, changes one axis of that at a time, and tests the rules which that
/// suggests at their edges. Last, it makes the case small. `run` is as in learn_rules().
std::vector<Rule> find_conditions(const GateCase& failing, const std::vector<Axis>& axes, const Outcomes& run,
                                  Experiments& experiments);

}  // namespace attnparity::inline runs
