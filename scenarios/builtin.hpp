#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "scenarios/scenario.hpp"

namespace attnparity {

struct BuiltinFile {
  std::string_view name;
  std::string_view json_text;
};

/// The files of scenarios/builtin and of scenarios/suites, by name. The build writes the definitions.
std::span<const BuiltinFile> builtin_scenario_files();
std::span<const BuiltinFile> builtin_suite_files();

bool is_builtin(std::span<const BuiltinFile> files, std::string_view name);

std::vector<ScenarioInfo> describe_builtins(std::span<const BuiltinFile> files);

/// The text of the built-in of that name, or else of the file. Throws InputError, which calls it a `kind`.
std::string builtin_or_file(std::string_view kind, std::span<const BuiltinFile> files, const std::string& name_or_path);

}  // namespace attnparity
