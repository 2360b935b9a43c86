#pragma once

#include <filesystem>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "framework/base/io/tensor_file.hpp"

namespace attnparity::inline call {

/// The value of the metadata key "format" that makes a file's other keys settings.
inline constexpr const char* dump_format = "attnparity.dump/1";
/// The same, with what a reader of the first would ignore or misread: see names_a_newer_setting().
inline constexpr const char* dump_format_2 = "attnparity.dump/2";

/// The tensors of one attention call, or of one call per layer, under the names of docs/reference/dumps.md.
struct Dump {
  std::string name;  ///< Names the case in a report, and the place in an error.
  std::map<std::string, StoredTensor> tensors;
  Metadata settings = {};
  std::vector<std::string> notes = {};              ///< What the user should know of how it was read.
  Metadata strings = {};                            ///< All its other text, which is never applied.
  std::map<std::string, std::string> origins = {};  ///< What each renamed value was saved as.
  std::map<std::string, std::string> aliases = {};  ///< The name of each renamed value, by the one it had before.
  std::set<std::string> chosen = {};                ///< The names that the user gave to tensors.
  std::set<std::string> excused = {};  ///< What the user ignored, or passed over for another tensor, as it was saved.
  std::vector<std::string> skipped = {};  ///< Taken out, as they only share a word with us: `o.weight`, `args.k`.
  std::map<std::string, std::vector<std::string>> files = {};  ///< Where several were merged, what each held.

  bool is_format_2 = false;

  /// Null unless `key` is a tensor that can be read.
  const Tensor* find(const std::string& key) const;
  void add_alias(const std::string& from, const std::string& to);
  /// Of a tensor, if it is there. It replaces any that is called `to`.
  void rename(const std::string& from, const std::string& to);
  /// What the file calls the tensor or setting that is `key` here.
  std::string saved_name(const std::string& key) const { return origins.contains(key) ? origins.at(key) : key; }
};

/// The user's word that the tensor, or the dotted parts of a name, saved as `saved` is our `name`.
struct Rename {
  std::string name;
  std::string saved;
};

/// What the user says about the names in a dump.
struct Naming {
  std::vector<Rename> renames = {};
  std::vector<std::string> ignored = {};  ///< Names of values, groups of them or files, with a shell's wildcards.
};

/// Gives the values of one file the names of docs/reference/dumps.md. Throws InputError.
void adopt_names(Dump& dump, const std::vector<Rename>& renames);

/// A dump per file or folder if each is complete, else one dump merged from them all. Throws InputError.
std::vector<Dump> read_dumps(const std::vector<std::filesystem::path>& files, const Naming& naming = {});

}  // namespace attnparity::inline call
