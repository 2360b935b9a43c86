#pragma once

#include <filesystem>

#include "framework/base/io/mapped_file.hpp"

namespace attnparity::inline base {

/// A kind of file that we write, and may therefore replace.
struct OwnFile {
  const char* name;  ///< Follows "is not": "a JSON report of attnparity".
  bool (*holds)(const FileBytes& content);
};

/// Throws InputError unless `path` can be written and that would lose nothing but an earlier file of this `kind`. It
/// changes nothing, so it can precede long work.
void require_replaceable(const std::filesystem::path& path, const OwnFile& kind);

}  // namespace attnparity::inline base
