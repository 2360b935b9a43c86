#pragma once

#include "framework/call/problem/cut.hpp"
#include "framework/explain/probes/subject.hpp"

namespace attnparity::inline explain {

/// The steps of attention, in order. `inputs` is the reading of Q, K and V from memory.
enum class Stage { inputs, mask, scores, probabilities, output };
std::string_view stage_name(Stage stage);

struct Departure {
  std::optional<Stage> stage = {};  ///< Nothing if the probes could not tell.
  std::string text = {};            ///< Sentences on what was read out; empty if nothing was.
  std::optional<Cause> cause = {};  ///< Set where the same values pass once they lie otherwise in memory.
};

/// Probes the backend on the shapes, strides and features of `call`, and finds the first stage at which it departs
/// from the reference. Only the judge finds a departure, so an honest kernel has none. `origin` is where the call
/// lies in the user's problem, whose numbers the text uses.
Departure first_departure(Subject& subject, const Observation& call, const Cut& origin);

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
