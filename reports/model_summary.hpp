#pragma once

#include <array>
#include <string>

#include "framework/record/model.hpp"

// The tables about a whole model that the terminal and HTML share.

namespace attnparity {

/// "-" where there is no loss.
std::string loss_figure(double loss);

/// "Logits at 48 tokens, without padding". The model must have some.
std::string logits_title(const ModelRecord& model);
inline constexpr std::array logit_columns{"max abs", "mean abs", "same top-1", "mean KL", "max KL"};
std::array<std::string, logit_columns.size()> logit_figures(const LogitComparison& logits);

inline constexpr std::array divergence_columns{"sequence", "step",  "a's token", "b's token",
                                               "margin",   "noise", "near tie"};

}  // namespace attnparity
