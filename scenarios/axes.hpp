#pragma once

#include <nlohmann/json_fwd.hpp>
#include <vector>

#include "framework/call/problem/shape.hpp"
#include "framework/runs/gate/axis.hpp"

// The axes along which the gate's cases differ, and what each level means in a scenario.

namespace attnparity {

/// Those that a kernel is likeliest to restrict come first.
const std::vector<Axis>& case_axes();

/// Where a scenario, whose sizes are `shape`, lies on each axis.
Traits traits_of(const nlohmann::json& scenario, const Shape& shape);

/// Limits the scenario's inputs to where, at these traits, a correct kernel's results are finite.
void keep_finite(nlohmann::json& scenario, const Traits& traits);

/// The scenario at other levels, kept finite. `traits` are its own.
nlohmann::json at_levels(const nlohmann::json& scenario, Traits traits, const Traits& changes);

/// How the call that a case's "after" names differs from the case.
Traits changes_of_earlier_call(const Traits& traits);

}  // namespace attnparity
