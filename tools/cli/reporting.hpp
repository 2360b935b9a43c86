#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "framework/base/core/progress.hpp"
#include "reports/formats.hpp"
#include "tools/cli/exit_code.hpp"
#include "tools/cli/invocation.hpp"

namespace attnparity::cli {

struct ReportFile {
  const ReportFormat* format;
  std::filesystem::path path;  ///< "-" is standard output, in place of the terminal report.
};

/// What every command that makes a report is told.
struct Reporting {
  std::vector<ReportFile> files;
  bool verbose = false;
  int threads = 0;
  Invocation invocation;
};

/// Makes sure that the report files can be written and are none of `inputs`, does the `work` with progress shown,
/// then saves its report, calls `also_write`, and prints it. A write that fails stops none of the others: its message
/// comes last, and the exit code is that of bad input.
ExitCode report_on(const Reporting& reporting, const std::vector<std::filesystem::path>& inputs,
                   const std::function<Report(const Progress&)>& work,
                   const std::function<void(const Report&)>& also_write = {});

}  // namespace attnparity::cli
