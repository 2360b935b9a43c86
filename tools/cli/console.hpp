#pragma once

#include <functional>
#include <optional>
#include <string>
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

/// A printable line on standard error, in place of any progress bar.
void write_notice(std::string_view message);

/// Calls `write`. If that throws, it returns the message and keeps it for report_failed_writes(), so that one failure
/// costs no other output.
std::optional<std::string> try_write(const std::function<void()>& write);
/// Puts each such message on standard error, and returns whether there was one.
bool report_failed_writes();

}  // namespace attnparity::cli
