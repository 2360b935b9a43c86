#pragma once

#include <string>

#include "framework/report/report.hpp"
#include "reports/terminal/page.hpp"

namespace attnparity {

/// The verdict, the findings, then the evidence: a screen or two, however many results there are.
std::string render_terminal(const Report& report, Colour colour = Colour::off);

}  // namespace attnparity
