#pragma once

#include <vector>

#include "framework/runs/gate/experiments.hpp"

namespace attnparity::inline runs {

/// Sorts a backend's failures into a few groups that each share their conditions, by experiments on one case of each.
/// `cases` are all that it ran, in order. The groups have no replay.
std::vector<Common> find_common(const Runner& runner, const std::vector<Observed>& cases,
                                const std::vector<Axis>& axes);

}  // namespace attnparity::inline runs
