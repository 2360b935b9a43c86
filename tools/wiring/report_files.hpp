#pragma once

#include <filesystem>
#include <span>
#include <string>

#include "framework/report/report.hpp"

namespace attnparity {

struct ReportFormat {
  const char* name;  ///< Also its flag: --json.
  const char* description;
  std::string (*render)(const Report&);
};

/// The formats in which a report can be saved.
std::span<const ReportFormat> report_formats();

/// Throws InputError if save_report could not write `path` now. It changes nothing, so it can precede long work.
void require_writable(const std::filesystem::path& path);

/// Writes the whole file, or throws InputError and leaves `path` as it was.
void save_report(const Report& report, const ReportFormat& format, const std::filesystem::path& path);

}  // namespace attnparity
