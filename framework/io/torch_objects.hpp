#pragma once

#include <map>
#include <optional>
#include <string>
#include <utility>

#include "framework/io/pickle.hpp"
#include "framework/io/tensor_file.hpp"
#include "framework/io/zip.hpp"

namespace attnparity {

/// What a pickled global stands for.
enum class Callee { tensor, tensor_with_dtype, parameter, tensor_subclass, dictionary, numpy_scalar, inert };

/// Throws InputError unless `global` is one that tensors, numbers and plain containers need.
Callee identify(const Pickled& global);

/// Rebuilds the tensors of one torch.save archive. Those that share a storage share its bytes.
class TensorRebuilder {
 public:
  /// `folder` ends in a slash.
  TensorRebuilder(const ZipArchive& archive, std::string folder) : archive_(archive), folder_(std::move(folder)) {}

  /// The tensor or NumPy number that `call` would return; nothing if it makes something else. Throws InputError.
  std::optional<StoredTensor> rebuild(const Pickled& call);

 private:
  StoredTensor view_of_storage(const Pickled& arguments, Callee callee);
  const Tensor& storage(std::string_view key, DType dtype);

  const ZipArchive& archive_;
  std::string folder_;
  std::map<std::string_view, Tensor> storages_;
};

}  // namespace attnparity
