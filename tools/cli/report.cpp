#include <fmt/format.h>

#include "framework/base/core/error.hpp"
#include "framework/base/core/file.hpp"
#include "framework/record/merge.hpp"
#include "reports/json.hpp"
#include "tools/cli/commands.hpp"

namespace attnparity::cli {
namespace {

NamedReport read_report(const std::string& path) {
  const std::string text = read_text_file(path);
  try {
    return {path, parse_json_report(text)};
  } catch (const InputError& error) {
    throw InputError(fmt::format("{}: {}", path, error.what()));
  }
}

}  // namespace

ExitCode execute(const ReportCommand& command) {
  return report_on(command.reporting, {command.files.begin(), command.files.end()}, [&](const Progress& progress) {
    std::vector<NamedReport> parts;
    for (const std::string& path : command.files) {
      progress(path, std::ssize(parts), std::ssize(command.files));
      parts.push_back(read_report(path));
    }
    return merge_reports(std::move(parts));
  });
}

}  // namespace attnparity::cli
