#include "scenarios/builtin.hpp"

#include <algorithm>
#include <filesystem>

#include "framework/base/core/error.hpp"
#include "framework/base/core/file.hpp"
#include "framework/base/core/names.hpp"
#include "scenarios/settings.hpp"

namespace attnparity {

bool is_builtin(std::span<const BuiltinFile> files, std::string_view name) {
  return std::ranges::count(files, name, &BuiltinFile::name) > 0;
}

std::vector<ScenarioInfo> describe_builtins(std::span<const BuiltinFile> files) {
  std::vector<ScenarioInfo> infos;
  for (const BuiltinFile& file : files) {
    const std::string name(file.name);
    infos.push_back({name, Settings::parse(file.json_text, {}, name).text("description").value_or("")});
  }
  return infos;
}

std::string builtin_or_file(std::string_view kind, std::span<const BuiltinFile> files,
                            const std::string& name_or_path) {
  std::vector<std::string> names;
  for (const BuiltinFile& file : files) {
    if (file.name == name_or_path) return std::string(file.json_text);
    names.emplace_back(file.name);
  }
  std::error_code ignored;
  if (name_or_path.find_first_of("./") == std::string::npos && !std::filesystem::exists(name_or_path, ignored)) {
    throw InputError(unknown_name_message(kind, name_or_path, names));
  }
  return read_text_file(name_or_path);
}

}  // namespace attnparity
