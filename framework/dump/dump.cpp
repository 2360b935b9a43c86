#include "framework/dump/dump.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>
#include <utility>

#include "framework/core/error.hpp"
#include "framework/dump/layers.hpp"
#include "framework/dump/settings.hpp"

namespace attnparity {
namespace {

namespace fs = std::filesystem;

/// Other programs write metadata too, so it counts only beside our format key.
void adopt_metadata(Metadata metadata, Dump& dump) {
  const auto format_entry = metadata.extract("format");
  const std::string format = format_entry ? format_entry.mapped() : "";
  if (format == dump_format) {
    dump.settings = std::move(metadata);
    return;
  }
  if (format.starts_with("attnparity")) {
    throw InputError(fmt::format("{}: the metadata's format must be '{}', got '{}'", dump.name, dump_format, format));
  }
  std::vector<std::string> ignored;
  for (const auto& [key, value] : metadata) {
    if (names_a_setting(key)) ignored.push_back(key);
  }
  if (ignored.empty()) return;
  dump.notes.push_back(fmt::format(R"({}: metadata not used, as it lacks "format": "{}": {}.)", dump.name, dump_format,
                                   fmt::join(ignored, ", ")));
}

/// Each is named by its file's name, or by its path where two names are the same.
std::vector<Dump> read_parts(const std::vector<fs::path>& files) {
  std::vector<Dump> parts;
  std::set<fs::path> seen;
  for (const fs::path& path : files) {
    if (!seen.insert(path.lexically_normal()).second) throw InputError(fmt::format("{} is given twice", path.string()));
    TensorFile file = read_tensor_file(path);
    const bool unique = std::ranges::count(files, path.filename(), &fs::path::filename) == 1;
    parts.push_back({(unique ? path.filename() : path).string(), std::move(file.tensors)});
    adopt_metadata(std::move(file.metadata), parts.back());
  }
  return parts;
}

bool is_complete(const Dump& dump) {
  return std::ranges::all_of(find_layers(dump),
                             [&](const Layer& layer) { return missing_tensors(dump, layer).empty(); });
}

Dump merge(const std::vector<Dump>& parts) {
  Dump merged{fmt::format("{} and {} more", parts.front().name, parts.size() - 1), {}};
  for (const Dump& part : parts) {
    for (const auto& tensor : part.tensors) {
      if (merged.tensors.insert(tensor).second) continue;
      const auto first = std::ranges::find_if(parts, [&](const Dump& p) { return p.tensors.contains(tensor.first); });
      throw InputError(fmt::format(
          "{} and {} both hold a tensor '{}'. The files are merged as parts of one dump, because {} is not a whole one",
          first->name, part.name, tensor.first, std::ranges::find_if_not(parts, is_complete)->name));
    }
    for (const auto& setting : part.settings) {
      const std::string& kept = merged.settings.insert(setting).first->second;
      if (kept == setting.second) continue;
      const auto first = std::ranges::find_if(parts, [&](const Dump& p) { return p.settings.contains(setting.first); });
      throw InputError(fmt::format("the metadata's {} is '{}' in {} and '{}' in {}", setting.first, kept, first->name,
                                   setting.second, part.name));
    }
    merged.notes.insert(merged.notes.end(), part.notes.begin(), part.notes.end());
  }
  return merged;
}

}  // namespace

std::vector<Dump> read_dumps(const std::vector<fs::path>& files) {
  if (files.empty()) throw InputError("there is no file to check");
  std::vector<Dump> parts = read_parts(files);
  if (parts.size() == 1 || std::ranges::all_of(parts, is_complete)) return parts;
  return {merge(parts)};
}

}  // namespace attnparity
