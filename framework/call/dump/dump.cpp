#include "framework/call/dump/dump.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <fnmatch.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>
#include <utility>

#include "framework/base/core/error.hpp"
#include "framework/base/io/json.hpp"
#include "framework/call/dump/caches.hpp"
#include "framework/call/dump/common_names.hpp"
#include "framework/call/dump/failures.hpp"
#include "framework/call/dump/layers.hpp"
#include "framework/call/dump/notes.hpp"
#include "framework/call/dump/result_names.hpp"
#include "framework/call/dump/settings.hpp"

namespace attnparity::inline call {
namespace {

namespace fs = std::filesystem;

/// A list of numbers stays whole.
void add_json(const std::string& name, const nlohmann::json& value, Metadata& strings) {
  if (value.is_structured() && (value.is_object() || !std::ranges::all_of(value, &nlohmann::json::is_number))) {
    for (const auto& field : value.items()) add_json(name + '.' + field.key(), field.value(), strings);
  } else if (!value.empty()) {
    strings.emplace(name, value.is_string() ? value.get<std::string>() : value.dump());
  }
}

/// A config is often saved as JSON in one key. Its values are text of the dump too.
void add_fields(const std::string& key, const std::string& text, Metadata& strings) {
  if (!text.starts_with('{')) return;
  try {
    add_json(key, parse_guarded_json(text), strings);
  } catch (const InputError&) {
    return;
  }
}

/// Other programs write metadata too, so it counts only beside our format key.
void adopt_metadata(Metadata metadata, Dump& dump) {
  const auto format_entry = metadata.extract("format");
  const std::string format = format_entry ? format_entry.mapped() : "";
  for (const auto& [key, value] : metadata) add_fields(key, value, dump.strings);
  if (format == dump_format || format == dump_format_2) {
    dump.is_format_2 = format == dump_format_2;
    dump.settings = std::move(metadata);
    return;
  }
  if (format.starts_with("attnparity")) {
    throw InputError(fmt::format("{}: the metadata's format must be '{}' or '{}', got '{}'", dump.name, dump_format,
                                 dump_format_2, format));
  }
  std::vector<std::string> ignored;
  for (const auto& [key, value] : metadata) {
    if (names_a_setting(key)) ignored.push_back(key);
  }
  dump.strings.merge(metadata);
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
  std::map<fs::path, Index> uses;
  for (const fs::path& path : files) ++uses[name_of(path)];
  std::vector<Dump> parts;
  std::set<fs::path> seen;
  for (const fs::path& path : files) {
    if (!seen.insert(tidy(path)).second) throw InputError(fmt::format("{} is given twice", path.string()));
    TensorFile file = read_tensor_file(path);
    const bool unique = uses.at(name_of(path)) == 1;
    Dump& part = parts.emplace_back(Dump{(unique ? name_of(path) : path).string(), std::move(file.tensors)});
    adopt_metadata(std::move(file.metadata), part);
    part.is_format_2 |= file.strings.contains("format") && file.strings.at("format") == dump_format_2;
    for (const auto& [key, text] : file.strings) {
      const bool is_newer = part.is_format_2 && names_a_newer_setting(key);
      (is_newer || names_a_setting(key) ? part.settings : part.strings).emplace(key, text);
      add_fields(key, text, part.strings);
    }
    mark_failures(part, file.nones);
  }
  return parts;
}

/// A pattern stands for a name in any layer, and for what it groups, unless it is a tensor's own: `lse` beside `lse.a`.
void drop_ignored(Dump& part, const std::string& pattern) {
  const auto matches = [](const std::string& wildcards, const std::string& name) {
    return wildcards == name || ::fnmatch(wildcards.c_str(), name.c_str(), 0) == 0;
  };
  const bool groups = part.find(pattern) == nullptr;
  const bool is_one_result = !groups && split_result_name(common_name(pattern));  // And not those of the layers.
  const auto is_ignored = [&](const auto& entry) {
    const std::string& name = entry.first;
    const bool ignored = matches(pattern, name) || (!is_one_result && matches("*." + pattern, name)) ||
                         (groups && matches("*." + pattern + ".*", "." + name));
    if (ignored) part.excused.insert(name);
    return ignored;
  };
  std::erase_if(part.tensors, is_ignored);
  std::erase_if(part.settings, is_ignored);
  std::erase_if(part.strings, is_ignored);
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
  for (const Dump& part : parts) {
    if (part.excused.empty()) merged.files[part.name];
    for (const auto& tensor : part.tensors) {
      merged.files[part.name].push_back(tensor.first);
      if (merged.tensors.insert(tensor).second) continue;
      const auto first = std::ranges::find_if(parts, [&](const Dump& p) { return p.tensors.contains(tensor.first); });
      throw InputError(fmt::format(
          "{} and {} both hold a tensor '{}'. The files are merged as parts of one dump, because {} is not a whole one",
          first->name, part.name, tensor.first, std::ranges::find_if_not(parts, is_complete)->name));
    }
    for (const auto& setting : part.settings) {
      merged.files[part.name].push_back(setting.first);
      const std::string& kept = merged.settings.insert(setting).first->second;
      if (kept == setting.second) continue;
      const auto first = std::ranges::find_if(parts, [&](const Dump& p) { return p.settings.contains(setting.first); });
      throw InputError(fmt::format("the metadata's {} is '{}' in {} and '{}' in {}", setting.first, kept, first->name,
                                   setting.second, part.name));
    }
    for (const auto& text : part.strings) {
      if (merged.strings.insert(text).first->second == text.second) continue;
      merged.strings.emplace(fmt::format("{}.{}", part.name, text.first), text.second);
    }
    merged.is_format_2 |= part.is_format_2;
    merged.chosen.insert(part.chosen.begin(), part.chosen.end());
    merged.excused.insert(part.excused.begin(), part.excused.end());
    merged.skipped.insert(merged.skipped.end(), part.skipped.begin(), part.skipped.end());
    merged.origins.insert(part.origins.begin(), part.origins.end());
    merged.aliases.insert(part.aliases.begin(), part.aliases.end());
    merged.notes.insert(merged.notes.end(), part.notes.begin(), part.notes.end());
  }
  return merged;
}

}  // namespace

const Tensor* Dump::find(const std::string& key) const {
  const auto found = tensors.find(key);
  return found == tensors.end() ? nullptr : std::get_if<Tensor>(&found->second);
}

void Dump::add_alias(const std::string& from, const std::string& to) {
  origins[to] = origins.contains(from) && !chosen.contains(to) ? origins.at(from) : from;
  aliases.emplace(from, to);
}

void Dump::rename(const std::string& from, const std::string& to) {
  auto entry = tensors.extract(from);
  if (!entry) return;
  tensors.insert_or_assign(to, std::move(entry.mapped()));
  add_alias(from, to);
}

void adopt_names(Dump& dump, const std::vector<Rename>& renames) {
  adopt_common_names(dump, renames);
  adopt_caches(dump);
  adopt_scalars(dump);
  adopt_result_names(dump);
}

std::vector<Dump> read_dumps(const std::vector<fs::path>& files, const Naming& naming) {
  if (files.empty()) throw InputError("there is no file to check");
  std::vector<Dump> parts = read_parts(files);
  std::set<std::string> ignored_files;
  std::erase_if(parts, [&](const Dump& part) {
    return std::ranges::count(naming.ignored, part.name) > 0 && ignored_files.insert(part.name).second;
  });
  if (parts.empty()) throw InputError("--ignore leaves no file to check");
  for (Dump& part : parts) {
    for (const std::string& pattern : naming.ignored) drop_ignored(part, pattern);
  }
  parts.front().excused.merge(ignored_files);
  for (const Rename& rename : naming.renames) require_effect(rename, parts);
  for (Dump& part : parts) adopt_names(part, naming.renames);
  if (parts.size() == 1 || std::ranges::all_of(parts, is_complete)) return parts;
  name_results_by_file(parts);
  Dump merged = merge(parts);
  adopt_caches(merged);
  adopt_result_names(merged);
  return {merged};
}

}  // namespace attnparity::inline call
