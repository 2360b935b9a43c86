#include "tools/cli/reporting.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "framework/core/error.hpp"
#include "framework/core/parallel.hpp"
#include "framework/core/version.hpp"
#include "reports/terminal.hpp"
#include "tools/cli/console.hpp"
#include "tools/cli/progress_meter.hpp"

namespace attnparity::cli {
namespace {

namespace fs = std::filesystem;

bool is_standard_output(const ReportFile& file) { return file.path == "-" || file.path == "/dev/stdout"; }

/// Or would be, once one of them is written.
bool is_same_file(const fs::path& a, const fs::path& b) {
  std::error_code either_is_absent;
  return fs::equivalent(a, b, either_is_absent) ||
         (!a.empty() && fs::absolute(a).lexically_normal() == fs::absolute(b).lexically_normal());
}

void require_usable(const ReportFile& file, const std::vector<fs::path>& inputs) {
  if (is_standard_output(file)) return;
  require_writable(file.path);
  for (const fs::path& input : inputs) {
    if (!is_same_file(input, file.path)) continue;
    throw InputError(fmt::format("--{} would overwrite the input {}", file.format->name, input.string()));
  }
}

void require_distinct(const std::vector<ReportFile>& files) {
  for (auto file = files.begin(); file != files.end(); ++file) {
    for (auto other = files.begin(); other != file; ++other) {
      if (!is_same_file(file->path, other->path) || fs::is_character_file(file->path)) continue;
      throw InputError(fmt::format("--{} and --{} cannot both go to {}", other->format->name, file->format->name,
                                   file->path.string()));
    }
  }
}

void deliver(const Report& report, const std::vector<ReportFile>& files) {
  // Files first: a reader such as `head` may close standard output early.
  for (const ReportFile& file : files) {
    if (!is_standard_output(file)) save_report(report, *file.format, file.path);
  }
  const auto piped = std::ranges::find_if(files, is_standard_output);
  write_output(piped != files.end() ? piped->format->render(report) : render_terminal(report, output_colour()));
}

}  // namespace

ExitCode report_on(const Reporting& reporting, const std::vector<fs::path>& inputs,
                   const std::function<Report(const Progress&)>& work) {
  set_thread_count(reporting.threads);
  for (const ReportFile& file : reporting.files) require_usable(file, inputs);
  require_distinct(reporting.files);
  Report report = work(ProgressMeter().callback());  // The meter erases its bar at the end of this statement.
  if (report.provenance.version.empty()) report.provenance.version = version();
  if (report.provenance.replay.empty()) report.provenance.replay = reporting.replay;
  deliver(report, reporting.files);
  return exit_code(overall_verdict(report));
}

}  // namespace attnparity::cli
