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
  /// Files are read as people save them: in more shapes, and upcast. Tensors in memory are exactly what they say.
  bool from_files = false;
  std::vector<std::string> lone_tensors = {};       ///< Those that had a file to themselves.
  std::map<std::string, std::string> aliases = {};  ///< The name of each renamed tensor, by the one it was saved with.
};

/// The user's word that the tensor, or the dotted parts of a name, saved as `saved` is our `name`.
struct Rename {
  std::string name;
  std::string saved;
};

/// A dump per file or folder if each is complete, else one dump merged from them all. Throws InputError.
std::vector<Dump> read_dumps(const std::vector<std::filesystem::path>& files, const std::vector<Rename>& renames = {});

}  // namespace attnparity
