#pragma once

#include "framework/call/backend/backend.hpp"
#include "reference/noise_model.hpp"
#include "reference/packed_head.hpp"

namespace attnparity {

/// The fp64 output and LSE.
Outputs stream_outputs(const Problem& problem, Queries queries = {});

/// The same pass, with each element's narrow budget beside it.
Expectation stream_expectation(const Problem& problem, const NoiseModel& model, Queries queries = {});

/// As Oracle::replayed. A head is packed once for each run of rows that use it.
std::vector<std::vector<double>> replay_rows(const Problem& problem, std::span<const Replay> replays,
                                             std::span<const Index> rows);

}  // namespace attnparity
