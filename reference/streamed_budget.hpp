#pragma once

#include "framework/backend/backend.hpp"
#include "reference/noise_model.hpp"

namespace attnparity {

/// The fp64 output and LSE.
Outputs stream_outputs(const Problem& problem);

/// The same pass, with each element's narrow budget beside it.
Expectation stream_expectation(const Problem& problem, const NoiseModel& model);

}  // namespace attnparity
