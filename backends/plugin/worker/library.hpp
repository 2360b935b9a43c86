#pragma once

#include <attnparity/plugin.h>

#include <string>
#include <vector>

namespace attnparity::worker {

/// Loads a plugin into this process for good, and returns its backends with the fields that it lacks set to zero.
/// Throws std::runtime_error with the rule of the interface that it breaks.
std::vector<ap_backend> load_backends(const std::string& path);

}  // namespace attnparity::worker
