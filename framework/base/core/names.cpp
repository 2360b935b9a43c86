#include "framework/base/core/names.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>
#include <utility>

namespace attnparity::inline base {
namespace {

std::size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    std::size_t diagonal = row[0]++;
    for (std::size_t j = 1; j < row.size(); ++j) {
      const std::size_t best = std::min({row[j] + 1, row[j - 1] + 1, diagonal + (letter == b[j - 1] ? 0 : 1)});
      diagonal = std::exchange(row[j], best);
    }
  }
  return row.back();
}

}  // namespace

std::string unknown_name_message(std::string_view kind, std::string_view name, const std::vector<std::string>& known) {
  std::string message = fmt::format("unknown {} '{}'", kind, name);
  if (known.empty()) return message;
  const auto distance = [&](const std::string& candidate) { return edit_distance(name, candidate); };
  const std::string& nearest = *std::ranges::min_element(known, {}, distance);
  if (2 * distance(nearest) <= nearest.size()) message += fmt::format(" (did you mean '{}'?)", nearest);
  return fmt::format("{}; known: {}", message, fmt::join(known, ", "));
}

}  // namespace attnparity::inline base
