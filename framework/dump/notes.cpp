#include "framework/dump/notes.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>

#include "framework/core/error.hpp"
#include "framework/dump/settings.hpp"

namespace attnparity {
namespace {

bool looks_like_an_output(const Dump& dump, const LayerReader::Used& used, const std::string& name) {
  const Tensor* tensor = std::get_if<Tensor>(&dump.tensors.at(name));
  if (tensor == nullptr || !is_float(tensor->dtype()) || name.ends_with("dout")) return false;
  if (name.find("out") == std::string::npos && std::ranges::count(dump.lone_tensors, name) == 0) return false;
  return std::ranges::any_of(used.tensors, [&](const std::string& other) {
    const auto stored = dump.tensors.find(other);
    const Tensor* out = stored == dump.tensors.end() ? nullptr : std::get_if<Tensor>(&stored->second);
    return out != nullptr && other.starts_with("out") && out->shape() == tensor->shape();
  });
}

}  // namespace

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

void refuse_unread_settings(const Dump& dump, const LayerReader::Used& used) {
  for (const auto& [name, stored] : dump.tensors) {
    if (!dump.from_files || used.tensors.contains(name)) continue;
    if (std::holds_alternative<Tensor>(stored) || !names_a_setting(name)) continue;
    throw InputError(
        fmt::format("{0}: '{1}' is saved in a form that cannot be read; remove it, and give --{1}", dump.name, name));
  }
}

void refuse_unjudged_outputs(const Dump& dump, const LayerReader::Used& used) {
  for (const auto& [name, stored] : dump.tensors) {
    if (!dump.from_files || used.tensors.contains(name) || !looks_like_an_output(dump, used, name)) continue;
    throw InputError(fmt::format("{0}: '{1}' looks like an output, but would not be judged; give --name out.{1}={1}",
                                 dump.name, name));
  }
}

std::vector<std::string> unused_notes(const Dump& dump, const LayerReader::Used& used) {
  std::vector<std::string> tensors;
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

}  // namespace attnparity
