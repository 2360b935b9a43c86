#pragma once

#include <string>
#include <vector>

#include "framework/runs/gate/experiments.hpp"

namespace attnparity::inline runs {

/// A tally for each kind of each axis, and for each range of each size, whether or not a case has it.
std::vector<KindTally> tally_kinds(const std::string& backend, const std::vector<Observed>& cases,
                                   const std::vector<Axis>& axes);

}  // namespace attnparity::inline runs
