#pragma once

#include <optional>
#include <string>

#include "framework/explain/diagnosis/sub_problem.hpp"
#include "framework/explain/diagnosis/symptoms.hpp"

// Remarks that name the strictest profile under which a failure is only a rounding that its own does not declare.
namespace attnparity::inline explain {

/// A profile is tried on the whole output only if `sample` does not fail under it.
std::optional<std::string> looser_profile_for_output(const Failure& failure, const SubProblem& sample);

/// The output and every gradient must pass under it.
std::optional<std::string> looser_profile_for_gradients(const Failure& failure);

}  // namespace attnparity::inline explain
