#pragma once

#include <vector>

#include "framework/runs/gate/runner.hpp"

namespace attnparity::inline runs {

/// A site stands out in some cases, and only adds to the noise of others. So the backend's unexplained failures are
/// run again, and judged with the sites that two or more of its cases have shown.
void apply_common_sites(const Runner& runner, const std::vector<GateCase>& cases, std::vector<Result>& results);

}  // namespace attnparity::inline runs
