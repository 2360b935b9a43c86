#pragma once

#include "framework/explain/diagnosis/failure.hpp"

namespace attnparity::inline explain {

/// Adds a `where`, and causes or remarks, to those of the results for `dq`, `dk` and `dv` that failed.
void diagnose_gradients(const Failure& failure, std::vector<Result>& results);

}  // namespace attnparity::inline explain
