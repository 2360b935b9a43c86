#pragma once

#include <optional>

#include "framework/base/io/pickle.hpp"
#include "framework/base/io/tensor_file.hpp"

namespace attnparity::inline base {

/// A copy of the NumPy array or number that `call` would return; nothing if it makes something else. Throws
/// InputError.
std::optional<StoredTensor> rebuild_numpy(const Pickled& call);

}  // namespace attnparity::inline base
