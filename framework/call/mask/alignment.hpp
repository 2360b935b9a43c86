#pragma once

#include <map>
#include <string>
#include <string_view>

namespace attnparity::inline call {

/// Where the diagonal lies when Lq != Lk: through the first query and key, or through the last.
enum class Alignment { top_left, bottom_right };

const std::map<std::string, Alignment>& alignments_by_name();
std::string_view alignment_name(Alignment alignment);
/// Throws InputError.
Alignment parse_alignment(const std::string& name);

}  // namespace attnparity::inline call
