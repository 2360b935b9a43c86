#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "framework/explain/probes/stages.hpp"

namespace attnparity::inline explain {

struct Separation {
  std::vector<Cause> causes;  ///< Those that are left, in their order; never none.
  std::string text = {};      ///< Which probes ruled out which others; empty if none did.
};

/// Of `rivals`, which all explain that tensor of `call`, keeps those that also explain what fails under probes.
Separation separate_causes(Subject& subject, const Observation& call, const TensorId& tensor,
                           std::vector<Cause> rivals);

/// For a failure that nothing explains: causes that leave only noise under a probe, and act at the stage that departs.
std::vector<Cause> find_causes(Subject& subject, const Observation& call, const TensorId& tensor,
                               std::optional<Stage> stage);

}  // namespace attnparity::inline explain
