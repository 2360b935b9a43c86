#pragma once

#include <functional>
#include <string_view>

#include "framework/base/core/index.hpp"

namespace attnparity::inline base {

/// Told, on the calling thread, that `done` of `total` steps are finished and `label` is next.
using Progress = std::function<void(std::string_view label, Index done, Index total)>;

inline void ignore_progress(std::string_view /*label*/, Index /*done*/, Index /*total*/) {}

}  // namespace attnparity::inline base
