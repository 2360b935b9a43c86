#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "framework/base/core/index.hpp"
#include "framework/base/linalg/aligned.hpp"
#include "framework/call/score/arithmetic.hpp"

namespace attnparity::inline call {

/// Keys are handled in chunks of this many: one word of a mask's row.
inline constexpr Index chunk_keys = 64;

/// A score that a kernel may find anywhere from `low` to `high`, as a decision on it lies within its error.
struct Jump {
  Index column;
  double low;
  double high;
};

/// The derivative of one score in one element of a tensor, at a row-major offset.
struct ParameterUse {
  Index column;
  Index element;
  Bounded derivative;
};

/// One query's scores, on their way through the steps. Column c * chunk_keys + j is key j of chunks[c]. What the
/// columns of hidden keys hold means nothing.
struct ScoreRow {
  Index b = 0;
  Index h = 0;
  Index q_idx = 0;
  std::span<const Index> chunks;
  std::vector<std::uint64_t> visible;  ///< By chunk. A step clears the keys that it hides.
  ScoreArithmetic arithmetic;
  std::span<const double> products;  ///< q.k.
  std::span<const double> key_norms;
  double product_width = 0;  ///< The half-width of the error of q.k, over |k|.

  AlignedVector<double> scores;
  AlignedVector<double> widths;  ///< The half-widths of a kernel's random errors in them.

  // The details. Each is empty until a step gives it something to hold.
  AlignedVector<double> approximations;  ///< The most by which an approximate function moves a score.
  AlignedVector<double> slopes;          ///< Of each score in scale x q.k.
  AlignedVector<double> slope_widths;
  /// How each score would move if it were rounded before an approximate function, whose allowance would hide that.
  AlignedVector<double> early_tilts;
  std::vector<Jump> jumps;
  std::vector<ParameterUse> uses;  ///< Of arithmetic.parameter.

  Index columns() const { return std::ssize(chunks) * chunk_keys; }
  Index key_at(Index column) const { return chunks[column / chunk_keys] * chunk_keys + column % chunk_keys; }
  bool sees(Index column) const { return ((visible[column / chunk_keys] >> (column % chunk_keys)) & 1) != 0; }
  void clear_details();

  // What steps are made of.

  /// Rounds the scores to the input type. `error` is the relative one of the fp32 step that made them.
  void store(double error);
  void multiply(double factor, bool is_stored);
  /// Adds a term to one score; `size` bounds the numbers that a kernel makes it of. In a replay, terms that follow one
  /// another are summed in fp32, and the score is rounded once.
  void add(Index column, double term, double size);
  /// Takes the details through a step that has these slopes, by column.
  void chain(std::span<const Bounded> step_slopes);

  bool is_unsettled = false;  ///< A step has changed the scores, and left their rounding to the end.
  std::vector<double> added;  ///< In a nudged replay, the sum of the terms since the last rounding.
};

// The term is scaled and added, and the score that it joins may be as large.
inline void ScoreRow::add(Index column, double term, double size) {
  scores[column] += term;
  widths[column] += 4 * fp32_roundoff * size;
  is_unsettled = true;
  if (arithmetic.nudge == 0 || !arithmetic.stored.modified) return;
  added.resize(scores.size());
  const double sum = added[column] += term;
  if (round_to(term, fp32_format) != term || round_to(sum, fp32_format) != sum)
    scores[column] += arithmetic.nudge * widths[column];
}

}  // namespace attnparity::inline call
