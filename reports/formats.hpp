#pragma once

#include <array>
#include <filesystem>
#include <string>
#include <string_view>

#include "framework/base/io/own_files.hpp"
#include "framework/record/report.hpp"

namespace attnparity {

struct ReportFormat {
  const char* name;         ///< Also its flag: --json.
  const char* extension;    ///< By which Python's Report.save chooses it.
  const char* description;  ///< Follows "Save" in the flag's help.
  std::string (*render)(const Report&);
  /// Holds one report, as any version wrote it, and nothing more: what was appended to one is not ours.
  OwnFile file;
};

// Each is defined at the end of its renderer. The program's flags, those of `python -m attnparity.watch` and
// Report.save all follow this table.
extern const ReportFormat json_report, html_report, junit_report, markdown_report;
inline constexpr std::array report_formats{&json_report, &html_report, &junit_report, &markdown_report};

/// These two throw InputError if there is none.
const ReportFormat& format_named(std::string_view name);
const ReportFormat& format_for_path(const std::string& path);

/// Writes the whole file, or throws InputError and leaves `path` as it was. It replaces only a report of this format.
void save_report(const Report& report, const ReportFormat& format, const std::filesystem::path& path);

}  // namespace attnparity
