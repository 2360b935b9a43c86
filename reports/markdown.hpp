#pragma once

#include <string>

#include "framework/record/report.hpp"

namespace attnparity {

/// GitHub-flavoured Markdown, for a job's summary or a comment. Lists and tables have limits, so that it fits in one.
std::string render_markdown(const Report& report);

}  // namespace attnparity
