#pragma once

#include <algorithm>
#include <array>

#include "framework/judge/result.hpp"

namespace attnparity::inline record {

/// Whether it fails a run.
inline bool is_failure(const Result& result) {
  return (result.verdict == Verdict::fail || result.verdict == Verdict::crashed) && !result.is_known;
}

/// Whether it is of all that a run returns, or of its training, and not of one attention call.
inline bool is_of_a_run(const Result& result) { return result.tensor.role() == Role::other; }

/// Whether its stats were measured.
inline bool was_judged(const Result& result) {
  return result.verdict != Verdict::unsupported && result.verdict != Verdict::crashed;
}

/// Of several results, the one with the highest speaks for all.
constexpr Index severity(Verdict verdict) {
  constexpr std::array order{Verdict::pass, Verdict::unsupported, Verdict::inconclusive, Verdict::crashed,
                             Verdict::fail};
  return std::ranges::find(order, verdict) - order.begin();
}

/// Whether it is of one call's gradient, or of those that a run returns.
inline bool is_of_gradients(const Result& result) {
  return result.tensor.is_gradient() || result.tensor == TensorId("gradients");
}

}  // namespace attnparity::inline record
