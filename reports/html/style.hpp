#pragma once

#include "reports/html/markup.hpp"

namespace attnparity::html {

/// Of the element that holds the report. No rule reaches outside it.
inline constexpr const char* root_class = "attnparity";

Markup style_sheet();

}  // namespace attnparity::html
