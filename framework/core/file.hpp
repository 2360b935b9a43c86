#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace attnparity {

/// The whole of a small file. Throws InputError with the path and the system's reason.
std::string read_text_file(const std::filesystem::path& path);

/// Replaces `path` with `content`, or throws InputError and leaves it as it was: the content is written and synced
/// beside it, then renamed over it. A device or pipe, such as /dev/stdout, is written directly.
void write_file_atomically(const std::filesystem::path& path, std::string_view content);

}  // namespace attnparity
