#pragma once

#include <array>
#include <vector>

#include "reference/backward_strip.hpp"

namespace attnparity {

struct StreamedGradients {
  std::array<Expectation, 3> expectations;  ///< In the order of Gradient.
  std::vector<QueryStats> queries;
};

/// The fp64 gradients of a problem with a dout, in memory linear in length. With a kernel's forward output `out`,
/// each element's narrow budget too; without, the model must be the noiseless one. For some queries,
/// only dQ is computed.
StreamedGradients stream_gradients(const Problem& problem, const NoiseModel& model, const Tensor* out,
                                   Queries queries = {});

}  // namespace attnparity
