#include "framework/runs/gate/suite.hpp"

#include <fmt/format.h>
#include <fnmatch.h>

#include <algorithm>
#include <charconv>
#include <iterator>

#include "framework/base/core/error.hpp"
#include "framework/base/core/words.hpp"

namespace attnparity::inline runs {
namespace {

/// 0 for anything but a whole number.
int whole_number(const std::string& text) {
  int value = 0;
  const char* end = text.data() + text.size();
  return std::from_chars(text.data(), end, value).ptr == end ? value : 0;
}

}  // namespace

bool matches_case(const std::string& pattern, const std::string& name) {
  return pattern == name || ::fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
}

bool is_selected(const std::vector<std::string>& patterns, const std::string& name) {
  return patterns.empty() ||
         std::ranges::any_of(patterns, [&](const std::string& pattern) { return matches_case(pattern, name); });
}

std::vector<GateCase> select_cases(const Suite& suite, const std::vector<std::string>& patterns) {
  for (const std::string& pattern : patterns) {
    if (std::ranges::any_of(suite.cases, [&](const GateCase& item) { return matches_case(pattern, item.name); })) {
      continue;
    }
    throw InputError(fmt::format("the suite {} has no case '{}'; gate --print lists them", suite.name, pattern));
  }
  std::vector<GateCase> selected;
  std::ranges::copy_if(suite.cases, std::back_inserter(selected),
                       [&](const GateCase& item) { return is_selected(patterns, item.name); });
  return selected;
}

Shard parse_shard(const std::string& text) {
  const std::vector<std::string> parts = split(text, '/');
  if (parts.size() == 2) {
    const Shard shard{whole_number(parts[0]), whole_number(parts[1])};
    if (shard.index >= 1 && shard.index <= shard.count) return shard;
  }
  throw InputError(fmt::format("a shard must be I/N with I from 1 to N, such as 2/4, got '{}'", text));
}

}  // namespace attnparity::inline runs
