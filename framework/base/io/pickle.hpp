#pragma once

#include <cstdint>
#include <deque>
#include <string_view>
#include <vector>

namespace attnparity::inline base {

/// A pickled value as inert data. What Python would import or call is only recorded.
struct Pickled {
  /// An opaque value is of a built-in class whose content is not kept: a set, or an integer beyond 64 bits.
  enum class Kind { none, boolean, integer, real, text, bytes, opaque, sequence, dictionary, global, call, persistent };

  Kind kind = Kind::none;
  std::int64_t integer = 0;  ///< Of a boolean too.
  double real = 0;
  /// Of text or bytes, within the pickle's own bytes; a global's name; an opaque value's class.
  std::string_view text = {};
  /// A sequence's items; those appended to a call's result; a global's module, as text; a persistent value's id.
  std::vector<const Pickled*> items = {};
  /// Keys and values in turn: a dictionary's, or those set on a call's result.
  std::vector<const Pickled*> pairs = {};

  const Pickled* callee = nullptr;     ///< Never null in a call.
  const Pickled* arguments = nullptr;  ///< Likewise. A sequence.
  const Pickled* keywords = nullptr;
  const Pickled* state = nullptr;  ///< What the result's __setstate__ would be given.
  bool calls_new = false;          ///< The call is of the callee's __new__.

  /// Whether a walk from here can go on for ever.
  bool leads_to_cycle = false;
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

}  // namespace attnparity::inline base
