#pragma once

#include <filesystem>
#include <memory>
#include <string_view>

#include "framework/base/tensor/tensor.hpp"

namespace attnparity::inline base {

/// A run of a file's bytes, which stay valid as long as `owner` lives. Writing to them never reaches the file.
struct FileBytes {
  std::shared_ptr<const void> owner;
  std::string_view view;

  FileBytes from(std::size_t offset) const { return {owner, view.substr(offset)}; }
};

/// Maps a regular file, so that only the pages in use take memory. Throws InputError with the path and the reason.
FileBytes map_file(const std::filesystem::path& path);

/// The unsigned little-endian number that `bytes`, at most 8 of them, spell.
std::size_t little_endian_number(std::string_view bytes);

/// The row-major tensor at the start of `bytes`, which must hold it: a view, or a copy where it lies misaligned.
Tensor tensor_at(const FileBytes& bytes, DType dtype, const Dims& shape);

}  // namespace attnparity::inline base
