#pragma once

#include <functional>
#include <string_view>

#include "framework/core/index.hpp"

namespace attnparity {

/// Told, on the calling thread, that `done` of `total` steps are finished and `label` is next.
using Progress = std::function<void(std::string_view label, Index done, Index total)>;

inline void ignore_progress(std::string_view /*label*/, Index /*done*/, Index /*total*/) {}

}  // namespace attnparity
