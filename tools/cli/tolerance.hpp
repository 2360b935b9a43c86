#pragma once

#include <optional>
#include <string>
#include <vector>

#include "framework/harness/check.hpp"
#include "tools/cli/reporting.hpp"
#include "tools/wiring/backends.hpp"

namespace attnparity::cli {

struct ToleranceCommand {
  std::vector<std::string> inputs;      ///< One scenario, or the files of dumps.
  std::optional<std::string> backends;  ///< One name, or two with a comma between.
  std::optional<std::string> profile;   ///< A name or a path.
  bool skip_faults = false;
  std::vector<std::string> overrides;  ///< For a scenario.
  CheckOptions settings;               ///< For dumps.
  BackendOptions backend_options;
  Reporting reporting;
};
ExitCode execute(const ToleranceCommand& command);

}  // namespace attnparity::cli
