#pragma once

#include <string>

#include "framework/runs/gate/axis.hpp"

namespace attnparity {

/// A random case, as levels of case_axes(), that leans to the edges at which kernels break. It depends on the name
/// alone. Baselines hold drawn cases, so no release may change what a name draws.
Traits draw_traits(const std::string& name);

}  // namespace attnparity
