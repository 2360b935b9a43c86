#pragma once

#include <string_view>

#include "reports/terminal/page.hpp"

namespace attnparity::cli {

/// On for a terminal, unless NO_COLOR is set.
Colour output_colour();
/// Whether standard error is a terminal that can redraw a line.
bool can_draw_progress();

/// Writes and flushes standard output. Throws InputError if that fails.
void write_output(std::string_view text);
/// Writes standard error, where a failure has nowhere to be reported.
void write_status(std::string_view text);

/// A line on standard error, in place of any progress bar.
void write_notice(std::string_view message);

}  // namespace attnparity::cli
