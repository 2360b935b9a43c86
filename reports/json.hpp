#pragma once

#include <string>
#include <string_view>

#include "framework/record/report.hpp"

namespace attnparity {

/// Strict JSON, in ASCII. Infinity is written as the largest double, so that it still compares as a number, and NaN
/// as null. Bytes that are not UTF-8 become U+FFFD.
std::string render_json(const Report& report);

/// The inverse. Throws InputError, naming the field, for malformed text or another version of the format.
Report parse_json_report(std::string_view text);

}  // namespace attnparity
