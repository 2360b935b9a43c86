#pragma once

#include <string>

#include "framework/record/report.hpp"
#include "reports/terminal/page.hpp"

namespace attnparity {

/// The word that leads a paragraph about `verdict`: "PASS".
Span badge(Verdict verdict);

/// The verdict, the findings, then the evidence: a screen or two, however many results there are.
std::string render_terminal(const Report& report, Colour colour = Colour::off);

}  // namespace attnparity
