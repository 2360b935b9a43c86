#pragma once

#include <string>

#include "framework/record/report.hpp"
#include "reports/terminal/page.hpp"

namespace attnparity {

/// The word that leads a paragraph about `verdict`: "PASS".
Span badge(Verdict verdict);

/// One screen: the answer, the cause, the evidence, and one next step.
std::string render_terminal(const Report& report, Colour colour = Colour::off);

/// The verdict, the findings, then every table and note. Each section has a limit, however many results there are.
std::string render_details(const Report& report, Colour colour = Colour::off);

}  // namespace attnparity
