#pragma once

#include <string_view>

// For telling a saved report from a file of someone else's, which must not be replaced.

namespace attnparity {

/// What follows the first `mark`, or nothing.
std::string_view text_after(std::string_view text, std::string_view mark);
bool is_blank(std::string_view text);
/// Whether only blanks follow the first `mark`.
bool ends_at_first(std::string_view text, std::string_view mark);

/// Release 0.1.0 left no mark in its JUnit files. Other tools give a time, or other attributes or elements. `xml` is
/// what follows the declaration.
bool is_first_release_junit(std::string_view xml);

}  // namespace attnparity
