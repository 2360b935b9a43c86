#pragma once

#include <string>
#include <vector>

#include "framework/report/report.hpp"

namespace attnparity {

/// Answers those of these questions that it has measurements for: is the difference noise, and if not where does it
/// start; is that of the logits expected; are the gradients right; why does greedy text differ; is the mask read
/// alike; do runs repeat.
std::vector<Finding> answer_model_questions(const Report& report, const ModelRecord& model);

/// What follows a subject: "attends to 3 query-key pairs that ...".
std::string describe_misreading(const MaskMisreading& misreading);

}  // namespace attnparity
