#pragma once

#include "framework/call/score/row.hpp"
#include "framework/call/score/terms.hpp"

namespace attnparity::inline call {

/// One step of the way from q.k to a score. Its row of score_fields() says how it is given, sliced and saved.
struct ScoreStep {
  /// Its value, its derivatives, the error that fp32 adds in it, and where eager code rounds it.
  void (*apply)(const ScoreTerms& terms, const Shape& shape, ScoreRow& row);
  /// Fills in its default, or throws InputError. It is called whether or not the step was given.
  void (*resolve)(ScoreTerms& terms, const Shape& shape) = nullptr;
  /// How often eager code rounds dS in this step, beyond what the slope's width holds.
  int backward_roundings = 0;
  bool reads_positions = true;
};

extern const ScoreStep scale_step;
extern const ScoreStep softcap_step;
extern const ScoreStep bias_step;
extern const ScoreStep alibi_step;
extern const ScoreStep score_mod_step;

}  // namespace attnparity::inline call
