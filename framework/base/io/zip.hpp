#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include "framework/base/io/mapped_file.hpp"

namespace attnparity::inline base {

// The format (PKWARE's APPNOTE): each entry's header and data, a directory of the entries, then a record that says
// where the directory is. The directory is read here, not by a zip library, so that stored entries stay mapped.

struct ZipEntry {
  std::string name;
  FileBytes data;  ///< As it lies in the archive.
  bool deflated;
  std::size_t size_bytes;  ///< Once extracted.
  std::uint32_t checksum;
};

using ZipArchive = std::map<std::string, ZipEntry>;

bool looks_like_zip(std::string_view bytes);

/// The files of an archive, zip64 too, by name. It extracts nothing, and throws InputError for an archive that is cut
/// short, whose entries overlap, or that would expand to over 64 MiB plus 100 times its size.
ZipArchive read_zip_directory(const FileBytes& bytes);

/// A view of a stored entry, or the inflated copy of a compressed one. Throws InputError if it is damaged.
FileBytes extract(const ZipEntry& entry);

}  // namespace attnparity::inline base
