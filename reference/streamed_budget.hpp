#pragma once

#include "framework/call/backend/backend.hpp"
#include "reference/noise_model.hpp"
#include "reference/packed_head.hpp"

namespace attnparity {

/// The fp64 output and LSE.
Outputs stream_outputs(const Problem& problem, Queries queries = {});

/// The same pass, with each element's narrow budget beside it.
Expectation stream_expectation(const Problem& problem, const NoiseModel& model, Queries queries = {});

}  // namespace attnparity
