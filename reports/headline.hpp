#pragma once

#include <string>

#include "framework/record/report.hpp"

namespace attnparity {

/// The overall verdict in a plain sentence or two.
std::string headline(const Report& report);

}  // namespace attnparity
