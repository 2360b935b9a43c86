#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "framework/backend/backend.hpp"

namespace attnparity {

/// Saves a call as a safetensors dump whose metadata describes it, so that `check` needs no flags. Strides are not
/// kept. A dump can name only a built-in profile: returns whether `profile` is one. Throws InputError.
bool write_dump(const std::filesystem::path& path, const Problem& problem, const Outputs& outputs,
                const Profile& profile);

/// A file name for any text, such as the names of a case and a backend. It has only letters, digits, '-' and '_'
/// before its extension, so it stays in its folder and needs no quoting. A hash keeps different texts apart.
std::string dump_file_name(std::string_view text);

}  // namespace attnparity
