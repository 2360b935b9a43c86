#include "framework/call/mask/alignment.hpp"

#include <algorithm>

#include "framework/base/core/error.hpp"
#include "framework/base/core/names.hpp"

namespace attnparity::inline call {

const std::map<std::string, Alignment>& alignments_by_name() {
  static const std::map<std::string, Alignment> alignments{{"top-left", Alignment::top_left},
                                                           {"bottom-right", Alignment::bottom_right}};
  return alignments;
}

std::string_view alignment_name(Alignment alignment) {
  return std::ranges::find(alignments_by_name(), alignment, [](const auto& entry) { return entry.second; })->first;
}

Alignment parse_alignment(const std::string& name) {
  std::vector<std::string> known;
  for (const auto& [candidate, alignment] : alignments_by_name()) {
    if (candidate == name) return alignment;
    known.push_back(candidate);
  }
  throw InputError(unknown_name_message("alignment", name, known));
}

}  // namespace attnparity::inline call
