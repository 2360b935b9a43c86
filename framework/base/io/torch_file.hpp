#pragma once

#include <string>

#include "framework/base/io/tensor_file.hpp"
#include "framework/base/io/zip.hpp"

namespace attnparity::inline base {

// What torch.save writes: a zip archive of FOLDER/data.pkl and, for each storage, FOLDER/data/KEY. The pickle
// describes each tensor as a call that would rebuild it from a storage, an offset, a shape and strides.

bool is_torch_archive(const ZipArchive& archive);

/// The tensors, arrays, numbers and strings of nested dictionaries, lists and objects, named by their path:
/// "layers.3.q". A number, or a list of them, becomes a tensor, and None is left out. An object is itself Unreadable,
/// unless it is the root. A lone tensor is named `lone_name`. Nothing in the pickle is run. Throws InputError with the
/// cause.
TensorFile parse_torch_archive(const ZipArchive& archive, const std::string& lone_name);

/// The same for what a pickled NumPy array of objects holds, under `name`. Throws InputError.
TensorFile parse_object_array(std::string_view bytes, const std::string& name);

}  // namespace attnparity::inline base
