#pragma once

#include <optional>
#include <string>
#include <vector>

#include "framework/runs/check/check_dumps.hpp"
#include "tools/cli/exit_code.hpp"
#include "tools/cli/reporting.hpp"
#include "tools/cli/source.hpp"
#include "tools/wiring/lineup.hpp"

// What the user asked for, and a function that does it. Each throws InputError on bad input.

namespace attnparity::cli {

struct RunCommand {
  Source source;
  BackendSelection selection;  ///< The scenario's own, if it is empty.
  std::optional<Index> sample_rows;
  BackendOptions backend_options;
  std::optional<std::string> failure_folder;
  Reporting reporting;
};
ExitCode execute(const RunCommand& command);

struct CheckCommand {
  std::vector<std::string> files;
  std::optional<std::string> profile;  ///< A name or a path.
  DumpOptions options;
  Reporting reporting;
};
ExitCode execute(const CheckCommand& command);

/// Of two files.
struct DiffCommand : CheckCommand {};
ExitCode execute(const DiffCommand& command);

struct ToleranceCommand {
  Source source;
  std::optional<std::string> backends;  ///< One name, or two with a comma between.
  std::optional<std::string> profile;   ///< A name or a path.
  bool skip_faults = false;
  Reporting reporting;
};
ExitCode execute(const ToleranceCommand& command);

struct GateCommand {
  static constexpr double default_timeout_seconds = 30;  ///< The suites' cases take milliseconds.

  std::string suite = "quick";
  BackendSelection selection;
  BackendOptions backend_options{.timeout_seconds = default_timeout_seconds};
  std::vector<std::string> case_patterns;
  std::vector<std::string> overrides;
  std::string shard = "1/1";
  std::optional<std::string> baseline;
  bool update_baseline = false;       ///< Needs a baseline.
  std::vector<std::string> accepted;  ///< Needs a baseline, and updates it.
  std::optional<std::string> against;
  Index search = 0;
  Index seed = 0;
  std::vector<std::string> demands;
  bool require_all = false;
  bool print = false;
  std::optional<std::string> failure_folder;
  Reporting reporting;
};
ExitCode execute(const GateCommand& command);

struct ReportCommand {
  std::vector<std::string> files;
  Reporting reporting;
};
ExitCode execute(const ReportCommand& command);

struct ListCommand {
  std::optional<std::string> topic;  ///< All of them if absent.
};
std::vector<std::string> list_topics();
ExitCode execute(const ListCommand& command);

struct SelftestCommand {
  bool verbose = false;
};
ExitCode execute(const SelftestCommand& command);

}  // namespace attnparity::cli
