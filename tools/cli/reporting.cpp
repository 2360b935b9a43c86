#include "tools/cli/reporting.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "framework/base/core/error.hpp"
#include "framework/base/core/file.hpp"
#include "framework/base/core/parallel.hpp"
#include "framework/base/core/version.hpp"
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
  return fs::equivalent(a, b, either_is_absent) || (!a.empty() && link_target(a) == link_target(b));
}

void require_usable(const ReportFile& file, const std::vector<fs::path>& inputs) {
  if (is_standard_output(file)) return;
  for (const fs::path& input : inputs) {
    if (!is_same_file(input, file.path)) continue;
    throw InputError(fmt::format("--{} would overwrite the input {}", file.format->name, input.string()));
  }
  require_replaceable(file.path, file.format->file);
}

bool collide(const ReportFile& a, const ReportFile& b) {
  if (is_standard_output(a) && is_standard_output(b)) return true;
  // Two descriptors may lead to one log, as after 2>&1, and it takes both texts.
  if (own_descriptor(a.path) != own_descriptor(b.path)) return false;
  return is_same_file(a.path, b.path) && !fs::is_character_file(a.path);
}

void require_distinct(const std::vector<ReportFile>& files) {
  for (auto file = files.begin(); file != files.end(); ++file) {
    for (auto other = files.begin(); other != file; ++other) {
      if (!collide(*file, *other)) continue;
      throw InputError(fmt::format("--{} and --{} cannot both go to {}", other->format->name, file->format->name,
                                   file->path.string()));
    }
  }
}

void deliver(const Report& report, const Reporting& reporting, const std::function<void(const Report&)>& also_write) {
  const std::vector<ReportFile>& files = reporting.files;
  // Files first: a reader such as `less` may keep standard output waiting.
  for (const ReportFile& file : files) {
    if (!is_standard_output(file)) try_write([&] { save_report(report, *file.format, file.path); });
  }
  if (also_write) try_write([&] { also_write(report); });
  const auto piped = std::ranges::find_if(files, is_standard_output);
  const auto render = reporting.verbose ? render_details : render_terminal;
  try_write(
      [&] { write_output(piped != files.end() ? piped->format->render(report) : render(report, output_colour())); });
}

}  // namespace

ExitCode report_on(const Reporting& reporting, const std::vector<fs::path>& inputs,
                   const std::function<Report(const Progress&)>& work,
                   const std::function<void(const Report&)>& also_write) {
  set_thread_count(reporting.threads);
  for (const ReportFile& file : reporting.files) require_usable(file, inputs);
  require_distinct(reporting.files);
  Report report = work(ProgressMeter().callback());  // The meter erases its bar at the end of this statement.
  if (report.provenance.version.empty()) report.provenance.version = version();
  if (report.provenance.replay.empty()) report.provenance.replay = reporting.invocation.text();
  deliver(report, reporting, also_write);
  return report_failed_writes() ? ExitCode::bad_input : exit_code(overall_verdict(report));
}

}  // namespace attnparity::cli
