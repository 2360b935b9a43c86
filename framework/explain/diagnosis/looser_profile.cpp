#include "framework/explain/diagnosis/looser_profile.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "framework/judge/judge.hpp"

namespace attnparity::inline explain {
namespace {

struct Looser {
  Profile profile;
  std::string description;  ///< How to ask for it.

  std::string remark(std::string_view subject) const {
    return fmt::format("{} rounding noise under {}. If the kernel is meant to round so, judge it by that.", subject,
                       description);
  }
};

Looser named(std::string_view name) { return {named_profile(name), fmt::format("the looser profile `{}`", name)}; }

Looser with_field(Profile profile, bool Profile::* field, std::string_view name) {
  profile.*field = true;
  return {profile, fmt::format("a looser profile, a file (docs/reference/profiles.md) with `{}` set", name)};
}

/// Profiles that allow a rounding which the failure's own does not; the strictest first.
std::vector<Looser> looser_profiles(const Failure& failure, bool of_gradients) {
  const Profile& profile = failure.profile;
  std::vector<Looser> looser;
  if (!is_16_bit_float(failure.problem().dtype())) {
    if (!profile.tf32) looser.push_back(with_field(profile, &Profile::tf32, "tf32"));
    return looser;
  }
  if (profile.weights == Profile::Weights::fp32) looser.push_back(named("fused"));
  if (of_gradients && profile.gradient_block_queries == 0) looser.push_back(named("torch-cpu"));
  if (!of_gradients && profile.scores != Profile::Scores::prescaled) looser.push_back(named("prescaled"));
  if (profile.scores != Profile::Scores::input_type) looser.push_back(named("eager"));
  if (!of_gradients && !profile.low_precision_partials) {
    looser.push_back(with_field(profile, &Profile::low_precision_partials, "low_precision_partials"));
  }
  return looser;
}

}  // namespace

std::optional<std::string> looser_profile_for_output(const Failure& failure, const SubProblem& sample) {
  const auto sample_oracle = failure.make_oracle(sample.problem);
  for (const Looser& looser : looser_profiles(failure, false)) {
    const auto verdict = [&](Oracle& oracle, const Tensor& out) {
      return judge_outputs(oracle, looser.profile, {out}, failure.options)[0].verdict;
    };
    if (verdict(*sample_oracle, sample.outputs.out) == Verdict::fail) continue;
    if (verdict(failure.oracle, failure.outputs.out) == Verdict::pass) return looser.remark("The output is");
  }
  return std::nullopt;
}

std::optional<std::string> looser_profile_for_gradients(const Failure& failure) {
  const auto passed = [](const Result& result) { return result.verdict == Verdict::pass; };
  for (const Looser& looser : looser_profiles(failure, true)) {
    if (std::ranges::all_of(judge_outputs(failure.oracle, looser.profile, failure.outputs, failure.options), passed)) {
      return looser.remark("The gradients are");
    }
  }
  return std::nullopt;
}

}  // namespace attnparity::inline explain
