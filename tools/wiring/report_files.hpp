#pragma once

#include <filesystem>
#include <span>
#include <string>

#include "framework/base/core/file.hpp"
#include "framework/base/io/own_files.hpp"
#include "framework/record/report.hpp"

namespace attnparity {

struct ReportFormat {
  const char* name;  ///< Also its flag: --json.
  const char* description;
  std::string (*render)(const Report&);
  OwnFile file;
};

/// The formats in which a report can be saved.
std::span<const ReportFormat> report_formats();

/// Writes the whole file, or throws InputError and leaves `path` as it was. It replaces only a report of this format.
void save_report(const Report& report, const ReportFormat& format, const std::filesystem::path& path);

}  // namespace attnparity
