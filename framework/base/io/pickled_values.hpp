#pragma once

#include <string>
#include <string_view>

#include "framework/base/io/pickle.hpp"
#include "framework/base/tensor/tensor.hpp"

namespace attnparity::inline base {

/// Sets `leads_to_cycle` in every value that the root leads to.
void mark_cycles(Pickle& pickle);

/// "argparse.Namespace", for a class or a function, in Python 3's spelling. Empty for any other value.
std::string global_name(const Pickled& value);

/// Throws InputError, which names `what`.
[[noreturn]] void lacks_valid(std::string_view what);

/// The item at `index`. Throws so unless there is one of that kind.
const Pickled& item_at(const Pickled& parent, std::size_t index, Pickled::Kind kind, std::string_view what);

/// Likewise for a tuple of sizes.
Dims sizes_at(const Pickled& parent, std::size_t index, std::string_view what);

}  // namespace attnparity::inline base
