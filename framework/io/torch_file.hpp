#pragma once

#include <string>

#include "framework/io/tensor_file.hpp"
#include "framework/io/zip.hpp"

namespace attnparity {

// What torch.save writes: a zip archive of FOLDER/data.pkl and, for each storage, FOLDER/data/KEY. The pickle
// describes each tensor as a call that would rebuild it from a storage, an offset, a shape and strides.

bool is_torch_archive(const ZipArchive& archive);

/// The tensors, numbers and strings of nested dictionaries and lists, named by their path: "layers.3.q". A number, or a
/// list of them, becomes a tensor, and None is left out. A lone tensor is named `lone_name`. Nothing in the pickle is
/// run. Throws InputError with the cause, also for any class that plain tensors and containers do not need.
TensorFile parse_torch_archive(const ZipArchive& archive, const std::string& lone_name);

}  // namespace attnparity
