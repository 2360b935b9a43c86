#pragma once

#include <optional>

#include "framework/io/pickle.hpp"
#include "framework/io/tensor_file.hpp"

namespace attnparity {

/// A copy of the NumPy array or number that `call` would return; nothing if it makes something else. Throws
/// InputError.
std::optional<StoredTensor> rebuild_numpy(const Pickled& call);

}  // namespace attnparity
