#include "framework/call/backend/features.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <vector>

#include "framework/call/score/fields.hpp"
#include "framework/call/score/step.hpp"

namespace attnparity::inline call {

Features all_features() {
  Features all;
  for (const ScoreField& field : score_fields()) all.emplace(field.name);
  return all;
}

std::optional<std::string> undeclared_features(const Problem& problem, const Features& declared) {
  std::vector<std::string_view> missing;
  for (const ScoreField& field : score_fields()) {
    if (!field.is_optional() || !field.is_in(problem.terms()) || declared.contains(std::string(field.name))) continue;
    if (field.step != &score_mod_step || !declared.contains(additive_score_mod)) {
      missing.push_back(field.noun);
    } else if (!problem.terms().score_mod->is_additive()) {
      missing.emplace_back("a score_mod that does more than add to the score");
    }
  }
  if (missing.empty()) return std::nullopt;
  return fmt::format("does not take {}", fmt::join(missing, " or "));
}

}  // namespace attnparity::inline call
