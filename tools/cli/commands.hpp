#pragma once

#include <optional>
#include <string>
#include <vector>

#include "framework/harness/check.hpp"
#include "tools/cli/exit_code.hpp"
#include "tools/cli/reporting.hpp"
#include "tools/wiring/backends.hpp"

// What the user asked for, and a function that does it. Each throws InputError on bad input.

namespace attnparity::cli {

struct RunCommand {
  std::string scenario;
  std::optional<std::string> backends;  ///< Names between commas; the scenario's own if absent.
  std::vector<std::string> overrides;
  BackendOptions backend_options;
  Reporting reporting;
};
ExitCode execute(const RunCommand& command);

struct CheckCommand {
  std::vector<std::string> files;
  std::optional<std::string> profile;  ///< A name or a path.
  CheckOptions options;
  Reporting reporting;
};
ExitCode execute(const CheckCommand& command);

struct ListCommand {
  std::optional<std::string> topic;  ///< All of them if absent.
};
std::vector<std::string> list_topics();
ExitCode execute(const ListCommand& command);

struct SelftestCommand {};
ExitCode execute(const SelftestCommand& command);

}  // namespace attnparity::cli
