#pragma once

#include "scenarios/generators.hpp"
#include "scenarios/settings.hpp"

namespace attnparity {

/// What a scenario's "inputs" describes.
InputSpec read_inputs(Settings settings, const Shape& shape);

}  // namespace attnparity
