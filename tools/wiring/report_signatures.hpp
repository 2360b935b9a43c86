#pragma once

#include "framework/base/io/mapped_file.hpp"

namespace attnparity {

// Whether a file holds one report, as any version wrote it, and nothing more: what was appended to one is not ours.

bool is_json_report(const FileBytes& content);
bool is_html_report(const FileBytes& content);
bool is_junit_report(const FileBytes& content);
bool is_markdown_report(const FileBytes& content);

}  // namespace attnparity
