#pragma once

#include <cstdint>
#include <deque>
#include <string_view>
#include <vector>

namespace attnparity {

/// A pickled value as inert data. What Python would import or call is only recorded.
struct Pickled {
  enum class Kind { none, boolean, integer, real, text, bytes, sequence, dictionary, global, call, persistent_id };

  Kind kind = Kind::none;
  std::int64_t integer = 0;  ///< Of a boolean too.
  double real = 0;
  std::string_view text = {};  ///< Of text, bytes or a global's name, within the pickle's own bytes.
  /// A sequence's items; a dictionary's keys and values in turn; a global's module, as text; a call's callee, its
  /// arguments as a sequence, then the keys and values that were set on its result; a persistent id's content.
  std::vector<const Pickled*> items = {};
};

/// Values may be shared, and may contain themselves: whoever walks them must bound the walk.
struct Pickle {
  std::deque<Pickled> values;
  const Pickled* root = nullptr;

  Pickle() = default;
  Pickle(Pickle&&) noexcept = default;  // A copy would point into the original.
};

/// Reads protocols 2 to 5, up to a million opcodes, without recursion. Throws InputError with the cause.
Pickle parse_pickle(std::string_view bytes);

}  // namespace attnparity
