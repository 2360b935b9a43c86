#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <string_view>

#include "framework/base/io/tensor_file.hpp"
#include "framework/call/backend/backend.hpp"

namespace attnparity::inline call {

/// What a dump holds of one call.
struct DumpEntries {
  std::map<std::string, Tensor> tensors;
  Metadata settings;
};

/// The call and its results as a kernel gets and gives them, but for the mask. Throws InputError.
DumpEntries entries_of(const Problem& problem, const Outputs& outputs);

/// Whether only the pages in use of its pool are saved, under other numbers.
bool is_saved_compacted(const Problem& problem);

/// Throws InputError unless `path` can be written, and holds nothing but an earlier dump in our own format.
void require_room_for_dump(const std::filesystem::path& path);

/// Saves tensors as a safetensors dump, with our format among its `settings`, where require_room_for_dump() allows.
void write_dump(const std::filesystem::path& path, const std::map<std::string, Tensor>& tensors, Metadata settings);

/// Saves a call as a safetensors dump whose metadata describes it, so that `check` needs no flags. Strides are not
/// kept. A dump can name only a built-in profile: returns whether `profile` is one. Throws InputError.
bool write_dump(const std::filesystem::path& path, const Problem& problem, const Outputs& outputs,
                const Profile& profile);

/// A file name for any text, such as the names of a case and a backend. It has only letters, digits, '-' and '_'
/// before its extension, so it stays in its folder and needs no quoting. A hash keeps different texts apart.
std::string dump_file_name(std::string_view text);

}  // namespace attnparity::inline call
