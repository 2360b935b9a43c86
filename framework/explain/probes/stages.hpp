#pragma once

#include <optional>
#include <string>
#include <string_view>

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

}  // namespace attnparity::inline explain
