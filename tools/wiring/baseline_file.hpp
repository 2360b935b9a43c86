#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "framework/backend/backend.hpp"
#include "framework/gate/baseline.hpp"

namespace attnparity {

/// The baseline that a user named for one run of the gate.
struct BaselineFile {
  std::string path;
  bool updates = false;
  std::string_view how_to_update;  ///< In the user's terms: a flag or a keyword.

  /// The entries that `backends` are held to, also before an update, so that it cannot accept a loss. What the report
  /// should say about them is added to `notes`. Throws InputError.
  Baseline open(const std::vector<Backend*>& backends, std::vector<std::string>& notes) const;
  /// Does update_baseline(), and returns a sentence on what came of it.
  std::string update(const Report& report) const;
};

}  // namespace attnparity
