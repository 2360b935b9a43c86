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
  return find_named("alignment", name, alignments_by_name(), [](const auto& entry) { return entry.first; }).second;
}

}  // namespace attnparity::inline call
