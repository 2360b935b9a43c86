#include "tools/wiring/report_files.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdlib>
#include <system_error>

#include "framework/core/error.hpp"
#include "framework/core/file.hpp"
#include "reports/html.hpp"
#include "reports/json.hpp"
#include "reports/junit.hpp"
#include "reports/markdown.hpp"

namespace attnparity {
namespace {

namespace fs = std::filesystem;

std::error_code last_error() { return {errno, std::generic_category()}; }

/// Permissions do not tell the whole story, least of all for root, so this makes a file and removes it.
std::error_code probe_folder(const fs::path& folder) {
  std::string name = folder / ".attnparity-XXXXXX";
  const int descriptor = ::mkstemp(name.data());
  if (descriptor < 0) return last_error();
  ::close(descriptor);
  ::unlink(name.c_str());
  return {};
}

std::error_code obstacle_to_writing(const fs::path& path) {
  std::error_code error;
  const fs::file_status status = fs::status(path, error);
  if (status.type() == fs::file_type::not_found) return probe_folder(path.parent_path());
  if (error) return error;
  if (fs::is_directory(status)) return std::make_error_code(std::errc::is_a_directory);
  if (::access(path.c_str(), W_OK) != 0) return last_error();
  if (!fs::is_regular_file(status)) return {};
  const fs::path target = fs::canonical(path, error);  // It is replaced by a new file in its own folder.
  return error ? error : probe_folder(target.parent_path());
}

}  // namespace

std::span<const ReportFormat> report_formats() {
  static constexpr std::array formats{ReportFormat{"json", "the whole report, as JSON", render_json},
                                      ReportFormat{"html", "one page with charts, as HTML", render_html},
                                      ReportFormat{"junit", "a test for each result, as JUnit XML", render_junit},
                                      ReportFormat{"markdown", "a summary, as Markdown", render_markdown}};
  return formats;
}

void require_writable(const fs::path& path) {
  if (path.empty()) throw InputError("the path of a report must not be empty");
  if (const std::error_code error = obstacle_to_writing(path)) {
    throw InputError(fmt::format("cannot write {}: {}", path.string(), error.message()));
  }
}

void save_report(const Report& report, const ReportFormat& format, const fs::path& path) {
  write_file_atomically(path, format.render(report));
}

}  // namespace attnparity
