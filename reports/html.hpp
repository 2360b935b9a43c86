#pragma once

#include <string>

#include "framework/record/report.hpp"

namespace attnparity {

/// One page without scripts, links or other files. It can also be put inside another page, as a notebook does: its
/// styles stay in, and that page's stay out. Every section has a limit on its size.
std::string render_html(const Report& report);

}  // namespace attnparity
