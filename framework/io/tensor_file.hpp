#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <variant>

#include "framework/tensor/tensor.hpp"

namespace attnparity {

/// Stands for a tensor whose dtype has no DType. That is an error only to one who needs the tensor.
struct UnknownDType {
  std::string name;  ///< As the file spells it.
};
using StoredTensor = std::variant<Tensor, UnknownDType>;

using Metadata = std::map<std::string, std::string>;

struct TensorFile {
  std::map<std::string, StoredTensor> tensors;
  Metadata metadata;
};

/// The most axes that a stored tensor may have: NumPy's own limit.
inline constexpr std::size_t max_stored_rank = 64;

/// Reads a safetensors or .npy file, whichever its content is. A .npy file's tensor is named by the file's stem.
/// Tensors are views of the mapped file where they can be. Throws InputError with the path and the cause.
TensorFile read_tensor_file(const std::filesystem::path& path);

}  // namespace attnparity
