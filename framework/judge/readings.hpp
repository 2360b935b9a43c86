#pragma once

#include <string>
#include <vector>

#include "framework/judge/oracle.hpp"

// A profile says where a kernel may round Q, K and the scores, not that it must. Each way to do so is a reading.
namespace attnparity::inline judge {

/// The one that is tried first: every step that the profile allows, as eager code rounds them.
Replay usual_reading(const Problem& problem, const Profile& profile);

/// All the profile's readings of this call, the nearest to the outputs first. They are compared on a few of the rows
/// that are farthest from `spec`'s own.
std::vector<Replay> ranked_readings(Oracle& oracle, const BudgetSpec& spec, const Outputs& outputs);

/// The few that are worth a hearing once `spec`'s has failed.
std::vector<Replay> other_readings(Oracle& oracle, const BudgetSpec& spec, const Outputs& outputs, bool out_passes);

/// As in "with the scores rounded after the scale".
std::string describe(const Replay& replay);

/// How a kernel of the profile may dequantise the call. The first rounds nothing, and the last most.
std::vector<Dequantised> ways_to_dequantise(const Problem& problem, const Profile& profile);

}  // namespace attnparity::inline judge
