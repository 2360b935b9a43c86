#pragma once

#include <string>

#include "framework/record/report.hpp"

namespace attnparity {

/// One page without scripts, links or other files. Every section has a limit on its size.
std::string render_html(const Report& report);

/// The same as one element, to put inside another page, as a notebook does: it sets no title or policy, its styles
/// stay in, and that page's stay out.
std::string render_html_fragment(const Report& report);

}  // namespace attnparity
