#pragma once

#include "framework/base/core/random.hpp"
#include "scenarios/generators.hpp"
#include "scenarios/storage_plan.hpp"

namespace attnparity {

/// Padded inputs of that shape, stored by the plan. Dense ones that are not quantised keep their strides.
Operands stored_by(const StoragePlan& plan, const Shape& shape, const Inputs& inputs, const Random& random);

}  // namespace attnparity
