#include "framework/call/backend/features.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <vector>

#include "framework/call/score/fields.hpp"
#include "framework/call/score/step.hpp"

namespace attnparity::inline call {
namespace {

struct StorageFeature {
  const char* name;
  std::string_view noun;
  bool (*is_in)(const Operands&);
};

constexpr auto storage_features = std::to_array<StorageFeature>({
    {"packed", "packed sequences", [](const Operands& x) { return x.storage.cu_seqlens_q || x.storage.cu_seqlens_k; }},
    {"paged", "a paged cache", [](const Operands& x) { return x.storage.block_table.has_value(); }},
    {"kv_lengths", "a length for each sequence",
     [](const Operands& x) { return x.storage.kv_lengths && !x.storage.block_table; }},
    {"quantised_q", "a quantised Q", [](const Operands& x) { return is_scaled(x, operand_fields[0]); }},
    {"quantised_kv", "quantised K and V", has_scaled_kv},
});

}  // namespace

Features all_features() {
  Features all{given_dropout, drawn_dropout};
  for (const ScoreField& field : score_fields()) all.emplace(field.name);
  for (const StorageFeature& feature : storage_features) all.emplace(feature.name);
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
  for (const StorageFeature& feature : storage_features) {
    if (feature.is_in(problem.stored()) && !declared.contains(feature.name)) missing.push_back(feature.noun);
  }
  if (const auto& dropout = problem.dropout(); dropout && !declared.contains(given_dropout)) {
    if (!declared.contains(drawn_dropout)) {
      missing.emplace_back("dropout");
    } else if (!dropout->seed) {
      missing.emplace_back("a dropout mask");
    }
  }
  if (missing.empty()) return std::nullopt;
  return fmt::format("does not take {}", fmt::join(missing, " or "));
}

}  // namespace attnparity::inline call
