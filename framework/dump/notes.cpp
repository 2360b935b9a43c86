#include "framework/dump/notes.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "framework/core/error.hpp"
#include "framework/dump/settings.hpp"

#include <map>

namespace attnparity {
namespace {

/// A note would be too little for a tensor that was surely meant to count: the verdict would not be of what was asked.
void refuse_if_meant(const Dump& dump, const LayerReader::Used& used, const std::string& name) {
  const Tensor* tensor = std::get_if<Tensor>(&dump.tensors.at(name));
  if (tensor == nullptr && names_a_setting(name)) {
    throw InputError(
        fmt::format("{0}: '{1}' is saved in a form that cannot be read; remove it, and give --{1}", dump.name, name));
  }
  if (tensor == nullptr || !is_float(tensor->dtype())) return;
  if (name.find("out") == std::string::npos && std::ranges::count(dump.lone_tensors, name) == 0) return;
  const bool like_an_output = std::ranges::any_of(used.tensors, [&](const std::string& other) {
    const auto stored = dump.tensors.find(other);
    const Tensor* out = stored == dump.tensors.end() ? nullptr : std::get_if<Tensor>(&stored->second);
    return out != nullptr && other.starts_with("out") && out->shape() == tensor->shape();
  });
  if (!like_an_output || name.ends_with("dout")) return;
  throw InputError(fmt::format("{0}: '{1}' looks like an output, but would not be judged; give --name out.{1}={1}",
                               dump.name, name));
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

std::vector<std::string> unused_notes(const Dump& dump, const LayerReader::Used& used) {
  std::vector<std::string> tensors;
  std::vector<std::string> settings;
  for (const auto& [name, tensor] : dump.tensors) {
    if (used.tensors.contains(name)) continue;
    if (dump.from_files) refuse_if_meant(dump, used, name);
    tensors.push_back(name);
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
