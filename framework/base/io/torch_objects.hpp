#pragma once

#include <map>
#include <optional>
#include <string>

#include "framework/base/io/pickle.hpp"
#include "framework/base/io/tensor_file.hpp"
#include "framework/base/io/zip.hpp"

namespace attnparity::inline base {

bool is_torch_dtype(const Pickled& value);

/// Rebuilds the tensors of one torch.save archive. Those that share a storage share its bytes.
class TensorRebuilder {
 public:
  /// `folder` ends in a slash.
  TensorRebuilder(const ZipArchive& archive, std::string folder);

  /// The tensor, NumPy array or NumPy number that `call` would return; nothing if it makes something else. A tensor
  /// whose values are not simply those of its storage is Unreadable. Throws InputError if the pickle is damaged.
  const std::optional<StoredTensor>& rebuild(const Pickled& call, int depth = 0);

 private:
  std::optional<StoredTensor> result_of(const std::string& function, const Pickled& arguments, int depth);
  StoredTensor wrapped(const Pickled& arguments, int depth);
  StoredTensor with_type(const Pickled& arguments, int depth);
  StoredTensor on_device(const Pickled& arguments, int depth);
  StoredTensor view_of_storage(const Pickled& arguments, bool own_dtype);
  const Tensor& storage(std::string_view key, DType dtype);
  void count_copy(const Dims& shape, DType dtype);

  const ZipArchive& archive_;
  std::string folder_;
  std::map<std::string_view, Tensor> storages_;
  std::map<const Pickled*, std::optional<StoredTensor>> results_;
  double bytes_left_to_copy_;
};

}  // namespace attnparity::inline base
