#pragma once

#include "framework/explain/sites/error_sample.hpp"

// How a site would move the sampled rows of the output, for each way in which a kernel may have it.
namespace attnparity::inline explain {

/// Q, K and V are rounded to TF32, or cut. The same rounding of P cannot be replayed.
std::vector<Field> tf32_shifts(const Failure& failure, const ErrorSample& sample);

/// The weights are made from an LSE that is rounded in base e, or in base 2.
std::vector<Field> lse_shifts(const Failure& failure, const ErrorSample& sample);

}  // namespace attnparity::inline explain
