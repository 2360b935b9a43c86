#include "framework/dump/dump.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>
#include <utility>

#include "framework/core/error.hpp"
#include "framework/dump/common_names.hpp"
#include "framework/dump/layers.hpp"
#include "framework/dump/notes.hpp"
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

/// With no slash at its end, so that a folder too has a name.
fs::path tidy(const fs::path& path) {
  const fs::path normal = path.lexically_normal();
  return normal.has_filename() ? normal : normal.parent_path();
}

/// Each is named by its file's name, or by its path where two names are the same.
std::vector<Dump> read_parts(const std::vector<fs::path>& files) {
  const auto name_of = [](const fs::path& path) { return tidy(path).filename(); };
  std::vector<Dump> parts;
  std::set<fs::path> seen;
  for (const fs::path& path : files) {
    if (!seen.insert(tidy(path)).second) throw InputError(fmt::format("{} is given twice", path.string()));
    TensorFile file = read_tensor_file(path);
    const bool unique = std::ranges::count(files, name_of(path), name_of) == 1;
    Dump& part = parts.emplace_back(Dump{(unique ? name_of(path) : path).string(), std::move(file.tensors)});
    part.from_files = true;
    adopt_metadata(std::move(file.metadata), part);
    for (const auto& [key, value] : file.strings) {
      if (names_a_setting(key)) part.settings.emplace(key, value);
    }
  }
  return parts;
}

void require_effect(const Rename& rename, const std::vector<Dump>& parts) {
  std::vector<std::string> held;
  for (const Dump& part : parts) {
    for (const auto& entry : part.tensors) {
      if (applies_to(rename, entry.first)) return;
      held.push_back(entry.first);
    }
  }
  throw InputError(fmt::format("--name {0}={1}: no tensor is saved as '{1}'; there are {2:.300}", rename.name,
                               rename.saved, list_names(held)));
}

/// Files that hold only results, and each an `out`, are backends: that of flash.pt becomes `out.flash`.
void name_results_by_file(std::vector<Dump>& parts) {
  const auto is_backend = [](const Dump& part) {
    const std::vector<Layer> layers = find_layers(part);
    return std::ranges::count(layers.front().output_suffixes, "") > 0 &&
           !part.tensors.contains(layers.front().prefix + "q");
  };
  if (std::ranges::count_if(parts, is_backend) < 2) return;
  for (Dump& part : parts) {
    if (!is_backend(part)) continue;
    const std::string suffix = "." + fs::path(part.name).replace_extension().string();
    std::map<std::string, StoredTensor> tensors;
    for (const auto& [name, tensor] : part.tensors) {
      const auto result = split_result_name(name);
      tensors.emplace(result && result->suffix.empty() ? name + suffix : name, tensor);
    }
    part.tensors = std::move(tensors);
  }
}

bool is_complete(const Dump& dump) {
  return std::ranges::all_of(find_layers(dump),
                             [&](const Layer& layer) { return missing_tensors(dump, layer).empty(); });
}

Dump merge(const std::vector<Dump>& parts) {
  Dump merged{fmt::format("{} and {} more", parts.front().name, parts.size() - 1), {}};
  merged.from_files = true;
  for (const Dump& part : parts) {
    if (part.tensors.size() == 1) merged.lone_tensors.push_back(part.tensors.begin()->first);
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
    merged.aliases.insert(part.aliases.begin(), part.aliases.end());
    merged.notes.insert(merged.notes.end(), part.notes.begin(), part.notes.end());
  }
  return merged;
}

}  // namespace

std::vector<Dump> read_dumps(const std::vector<fs::path>& files, const std::vector<Rename>& renames) {
  if (files.empty()) throw InputError("there is no file to check");
  std::vector<Dump> parts = read_parts(files);
  for (const Rename& rename : renames) require_effect(rename, parts);
  for (Dump& part : parts) {
    adopt_common_names(part, renames);
    adopt_scalars(part);
  }
  if (parts.size() == 1 || std::ranges::all_of(parts, is_complete)) return parts;
  name_results_by_file(parts);
  return {merge(parts)};
}

}  // namespace attnparity
