#pragma once

#include <functional>
#include <string>
#include <vector>

#include "framework/call/problem/cut.hpp"

namespace attnparity::inline explain {

/// Whether a smaller call still shows what the first one did. It bounds the search, by saying no once it has had
/// enough.
using StillFails = std::function<bool(const Problem&)>;

struct Shrunk {
  Problem problem;
  Cut cut;                                ///< Of the first problem.
  std::vector<std::string> dropped = {};  ///< The features that it fails without, such as "a softcap".
};

/// The multiplications of a call that has no mask.
double work_of(const Shape& shape);

/// Greedily takes away batch entries, heads, rows, keys, features and channels. The result is the last problem that
/// `still_fails` accepted, or `problem`. It is small, but need not be the smallest.
Shrunk shrink(const Problem& problem, const StillFails& still_fails);

/// The same, but it keeps every feature and channel, prefers to keep the keys, and stops at `small_enough` of work.
Shrunk narrow(const Problem& problem, const StillFails& still_fails, double small_enough);

}  // namespace attnparity::inline explain
