#include "reports/formats.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <vector>

#include "framework/base/core/error.hpp"
#include "framework/base/core/file.hpp"
#include "framework/base/core/names.hpp"

namespace attnparity {

const ReportFormat& format_named(std::string_view name) {
  return *find_named("format", name, report_formats, &ReportFormat::name);
}

const ReportFormat& format_for_path(const std::string& path) {
  std::vector<std::string> known;
  for (const ReportFormat* format : report_formats) {
    if (path.ends_with(known.emplace_back(format->extension))) return *format;
  }
  throw InputError(fmt::format("path must end in {}, got '{}'", fmt::join(known, " or "), path));
}

void save_report(const Report& report, const ReportFormat& format, const std::filesystem::path& path) {
  const std::string text = format.render(report);
  require_replaceable(path, format.file);
  write_file_atomically(path, text);
}

}  // namespace attnparity
