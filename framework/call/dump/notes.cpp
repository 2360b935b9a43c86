#include "framework/call/dump/notes.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <map>

namespace attnparity::inline call {

std::string list_names(const std::vector<std::string>& names) {
  std::map<std::string, std::vector<std::string>> by_pattern;
  for (const std::string& name : names) by_pattern[name_pattern(name)].push_back(name);
  std::vector<std::string> items;
  items.reserve(by_pattern.size());
  for (const auto& [pattern, group] : by_pattern) {
    items.push_back(group.size() < 3 || (pattern.find('.') == std::string::npos && group.size() <= 8)
                        ? fmt::format("{}", fmt::join(group, ", "))
                        : pattern);
  }
  return fmt::format("{}", fmt::join(items, ", "));
}

std::vector<std::string> unused_notes(const Dump& dump, const LayerReader::Used& used) {
  std::vector<std::string> tensors = dump.skipped;
  std::vector<std::string> settings;
  for (const auto& [name, tensor] : dump.tensors) {
    if (!used.tensors.contains(name)) tensors.push_back(name);
  }
  for (const auto& [key, value] : dump.settings) {
    if (!used.settings.contains(key)) settings.push_back(key);
  }
  std::vector<std::string> notes;
  const auto add = [&](std::string_view what, const std::vector<std::string>& names) {
    if (!names.empty()) notes.push_back(fmt::format("{}: {}: {}.", dump.name, what, list_names(names)));
  };
  add("tensors not used", tensors);
  add("metadata not used", settings);
  return notes;
}

}  // namespace attnparity::inline call
