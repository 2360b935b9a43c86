#pragma once

#include <string>

#include "framework/call/problem/problem.hpp"

namespace attnparity::inline call {

/// [begin, end), never empty.
struct Stretch {
  Index begin = 0;
  Index end = 1;

  Index size() const { return end - begin; }
  bool operator==(const Stretch&) const = default;
};

/// A box in an attention call. Its query heads are whole groups of the KV heads, or lie in one group.
struct Cut {
  Stretch batches;
  Stretch heads;
  Stretch rows;
  Stretch keys;
  Index head_dim = 1;  ///< The first so many channels.
  Index value_dim = 1;

  static Cut whole(const Shape& shape);
  /// `inner`, a cut of this one's problem, in the numbers of the problem that this one was cut from.
  Cut then(const Cut& inner) const;
  /// "batch 0, heads 2-3, rows 0-63, keys 0-63".
  std::string describe() const;
  bool operator==(const Cut&) const = default;
};

/// Whether it holds more than padding, as cut_problem() needs.
bool holds_a_query(const Shape& shape, const Cut& cut);

/// The call on that box, with its part of the mask, the score terms, the dropout mask and dout. The scale stays. A
/// dense tensor without gaps is packed again in its own order of axes; any other keeps its strides, and what lies in
/// its gaps. Sequences keep their pages, and are padded to the longest that is left, which may be less than the box.
Problem cut_problem(const Problem& problem, const Cut& wanted);

}  // namespace attnparity::inline call
