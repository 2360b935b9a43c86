#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "framework/base/io/mapped_file.hpp"
#include "framework/base/tensor/tensor.hpp"

namespace attnparity::inline base {

/// Stands for a saved value that cannot be read as a Tensor. That is an error only to one who needs it.
struct Unreadable {
  std::string what;                ///< Follows "it is": "a tensor of the dtype 'F8_E8M0'", "a pathlib.PosixPath".
  bool is_tensor = true;           ///< False for any other object.
  std::optional<Dims> shape = {};  ///< Of a tensor, where the file gives it.
  bool has_foreign_dtype = false;  ///< It is a plain tensor, but for its dtype.
  bool is_fp8 = false;

  /// By Python's convention for their names: pickled code is never run, so a base class is not known.
  bool is_exception() const { return !is_tensor && (what.ends_with("Error") || what.ends_with("Exception")); }

  static Unreadable of_dtype(std::string_view dtype, std::optional<Dims> shape = {});
  static Unreadable of_class(std::string_view name, std::optional<Dims> shape = {});
};
using StoredTensor = std::variant<Tensor, Unreadable>;

using Metadata = std::map<std::string, std::string>;

struct TensorFile {
  std::map<std::string, StoredTensor> tensors;
  Metadata metadata;                    ///< Of a safetensors header.
  Metadata strings = {};                ///< Saved among the tensors, by torch.save.
  std::vector<std::string> nones = {};  ///< The names of the values that are None, or an empty list.
};

/// The most axes that a stored tensor may have: NumPy's own limit.
inline constexpr std::size_t max_stored_rank = 64;

/// Whether `path` is meant for read_tensor_file(), by its extension or its first bytes. It may still be damaged.
bool holds_tensors(const std::filesystem::path& path);

/// Reads a safetensors, torch.save, .npz or .npy file, whichever its content is, or the .npy files of a folder. A lone
/// tensor is named by its file's stem. Tensors are views of the mapped file where they can be. Throws InputError with
/// the path and the cause.
TensorFile read_tensor_file(const std::filesystem::path& path);

/// The same for the content of a file. Its errors leave the path out.
TensorFile parse_tensor_file(const FileBytes& bytes, const std::filesystem::path& path);

}  // namespace attnparity::inline base
