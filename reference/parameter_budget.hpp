#pragma once

#include "reference/parameter_terms.hpp"

namespace attnparity {

/// As Oracle::parameter_budgets(). Each refinement is another pass over all pairs.
Budgets budgets_of(const ParameterGradient& gradient);

}  // namespace attnparity
