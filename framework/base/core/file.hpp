#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace attnparity::inline base {

/// Whether JSON names one of our formats at its start, as all that we write does. Our files grow with the run that
/// made them, so a reader holds them to the machine's memory and to no fixed size.
bool begins_with_our_format(std::string_view json);

/// The whole of a file of at most 256 MiB, or of one that begins with our format. Throws InputError with the path and
/// the reason.
std::string read_text_file(const std::filesystem::path& path);

/// The absolute path at the end of any chain of symbolic links, whether or not a file is there. Throws InputError for
/// a loop.
std::filesystem::path link_target(const std::filesystem::path& path);

/// The descriptor of this process that `path` stands for: N for /dev/fd/N and links to it, such as /dev/stderr, and 1
/// or 2 for the file to which standard output or standard error is redirected.
std::optional<int> own_descriptor(const std::filesystem::path& path);

/// Whether writing adds to `path` and replaces nothing: it is a device, a pipe or a process's descriptor.
bool is_stream(const std::filesystem::path& path);

/// Throws InputError if `path` could not be written now. It changes nothing, so it can precede long work.
void require_writable(const std::filesystem::path& path);

/// Replaces the link_target() of `path` with `content`, or throws InputError and leaves it as it was: the content is
/// written and synced beside it, then renamed over it. A stream is appended to.
void write_file_atomically(const std::filesystem::path& path, std::string_view content);

}  // namespace attnparity::inline base
