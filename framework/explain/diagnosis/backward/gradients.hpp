#pragma once

#include "framework/explain/diagnosis/symptoms.hpp"

namespace attnparity::inline explain {

/// Adds causes or remarks to those of the results for `dq`, `dk` and `dv` that failed.
void diagnose_gradients(const Failure& failure, std::vector<Result>& results);

}  // namespace attnparity::inline explain
