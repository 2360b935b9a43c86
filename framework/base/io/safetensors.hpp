#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <string_view>

#include "framework/base/io/mapped_file.hpp"
#include "framework/base/io/tensor_file.hpp"

namespace attnparity::inline base {

// The format: the header's length in 8 little-endian bytes, the header as JSON, then the tensors, row-major and
// little-endian, with no gap between them.

bool looks_like_safetensors(std::string_view bytes);

/// Throws InputError with the cause.
TensorFile parse_safetensors(const FileBytes& bytes);

/// Replaces `path` atomically, or throws InputError. The tensors may have any strides.
void write_safetensors(const std::filesystem::path& path, const std::map<std::string, Tensor>& tensors,
                       const Metadata& metadata = {});

}  // namespace attnparity::inline base
