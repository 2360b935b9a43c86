#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "framework/io/tensor_file.hpp"

namespace attnparity {

/// The value of the metadata key "format" that makes a file's other keys settings.
inline constexpr const char* dump_format = "attnparity.dump/1";

/// The tensors of one attention call, or of one call per layer, under the names of docs/dumps.md.
struct Dump {
  std::string name;  ///< Names the case in a report, and the place in an error.
  std::map<std::string, StoredTensor> tensors;
  Metadata settings = {};
  std::vector<std::string> notes = {};  ///< What the user should know of how it was read.
};

/// A dump per file if each is complete, else one dump merged from them all. Throws InputError.
std::vector<Dump> read_dumps(const std::vector<std::filesystem::path>& files);

}  // namespace attnparity
