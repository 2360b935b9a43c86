#pragma once

#include <optional>
#include <set>
#include <string>

#include "framework/call/problem/problem.hpp"

namespace attnparity::inline call {

/// What a backend can do beyond plain masked attention, by the names of score_fields(), and "packed", "paged",
/// "kv_lengths", "quantised_q" and "quantised_kv". It is given nothing else, so that it cannot ignore a feature which
/// is newer than it is.
using Features = std::set<std::string>;

/// Less than "score_mod": only one that with_score_mod_as_bias() can take.
inline constexpr const char* additive_score_mod = "additive_score_mod";

/// It is handed the mask of a call's dropout, or else draws one of its own from the seed.
inline constexpr const char* given_dropout = "dropout_mask";
inline constexpr const char* drawn_dropout = "dropout";

/// For what computes through the score program, or computes nothing.
Features all_features();

/// "does not take a softcap or sinks"; nothing if all that the problem needs is declared.
std::optional<std::string> undeclared_features(const Problem& problem, const Features& declared);

}  // namespace attnparity::inline call
