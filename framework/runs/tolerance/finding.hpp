#pragma once

#include "framework/record/report.hpp"

namespace attnparity::inline runs {

/// "What tolerance should a unit test use?", answered for the first of the report's tolerances, which has some.
Finding tolerance_finding(const Report& report);

}  // namespace attnparity::inline runs
