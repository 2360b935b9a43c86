#pragma once

#include <span>
#include <string_view>

namespace attnparity {

struct BuiltinFile {
  std::string_view name;
  std::string_view json_text;
};

/// The files of scenarios/builtin, by name. The build writes the definition.
std::span<const BuiltinFile> builtin_files();

}  // namespace attnparity
