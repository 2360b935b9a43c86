#pragma once

#include <string>

#include "framework/record/report.hpp"

namespace attnparity {

/// A test suite for each backend and a test case for each result. Unsupported is `skipped`; crashed and inconclusive,
/// which must not look green, are `error`.
std::string render_junit(const Report& report);

}  // namespace attnparity
