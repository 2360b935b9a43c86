#pragma once

#include <map>
#include <string>
#include <vector>

#include "framework/call/backend/profile.hpp"
#include "framework/record/report.hpp"

namespace attnparity::inline runs {

/// What the answers need beside the report.
struct FindingContext {
  std::map<std::string, Profile> profiles = {};       ///< By backend.
  std::vector<double> noise_mismatch_fractions = {};  ///< From run_stack.
  bool aligned = false;                               ///< flash and flex were built to agree.
};

/// Answers, from the measurements of one case, those of these questions that it has measurements for: is the
/// difference noise, do the masks agree, what does depth do to the difference, what tolerance should a test use, and
/// can the bits agree.
std::vector<Finding> answer_questions(const Report& report, const FindingContext& context);

}  // namespace attnparity::inline runs
