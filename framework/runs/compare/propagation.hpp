#pragma once

#include <optional>

#include "framework/runs/compare/call_log.hpp"
#include "framework/runs/compare/comparison.hpp"
#include "framework/runs/stack/propagated.hpp"

namespace attnparity::inline runs {

/// The name of the promoted run among the logits' comparisons and the gradients.
inline constexpr const char* exact_name = "fp64";

/// What the first tensor that a model returns is.
struct Head {
  bool gives_logits = false;           ///< As [tokens, candidates], without padding.
  std::optional<Tensor> targets = {};  ///< For the loss: see cross_entropy.
};

/// The report of a comparison that has been concluded: the log's, with how error grows through the layers, the
/// mismatches, the tolerances, the logits and the findings.
Report report_on_runs(const RunComparison& comparison, const CallLog& log, const Head& head,
                      const Closeness& closeness);

/// For runs that return the weights' gradients: the rows of ModelRecord::gradients.
std::vector<ModelGradients> gradient_rows(const RunComparison& comparison, const CallLog& log);

}  // namespace attnparity::inline runs
