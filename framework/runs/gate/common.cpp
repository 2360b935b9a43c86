#include "framework/runs/gate/common.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "framework/explain/investigate.hpp"
#include "framework/runs/gate/call_order.hpp"
#include "framework/runs/gate/call_traits.hpp"
#include "framework/runs/gate/conditions.hpp"

namespace attnparity::inline runs {
namespace {

constexpr int most_searches = 3;
/// More rules than this only trace the experiments, as where the kernel has a state that they change.
constexpr std::size_t most_rules = 7;

/// The experiments on one failing case, and on others that proved to have its conditions.
struct Inquiry {
  const Observed* first;
  CallOrder order;
  std::vector<Rule> rules = {};
  Outcomes outcomes = {};
  std::vector<Observed> failures = {};
  bool ran_out = false;
  std::vector<const Observed*> cases = {};

  bool explains(const Observed& other) const {
    if (other.failure->verdict != first->failure->verdict) return false;
    // What a case needs of an earlier call, the one before it in the run may have given.
    return std::ranges::all_of(
        rules, [&](const Rule& rule) { return rule.axis->name == "after" || rule.admits(other.traits); });
  }
};

/// The first that fails clearly, or else the clearest.
const Observed* best_to_study(const std::vector<const Observed*>& failures) {
  return std::ranges::max(failures, {}, [](const Observed* of) { return std::min(clear_failure, of->excess()); });
}

Inquiry study(const Observed& first, const std::vector<Observed>& cases, const std::vector<Axis>& axes,
              const Runner& runner, const Outcomes& run) {
  Experiments experiments(runner, first);
  Inquiry inquiry{&first, find_call_order(first, {cases.data(), &first}, axes, experiments)};
  if (inquiry.order.failing) inquiry.rules = find_conditions(*inquiry.order.failing, axes, run, experiments);
  if (inquiry.rules.size() > most_rules) inquiry.rules.clear();
  inquiry.outcomes = experiments.outcomes();
  inquiry.failures = experiments.failures();
  inquiry.ran_out = experiments.ran_out();
  return inquiry;
}

/// Two cases of one fault may each show conditions that are only those under which it shows there. They are of one
/// fault if the rules for both still rule out most of the passes that either explained.
bool absorb(Inquiry& into, const Inquiry& other, const std::vector<Axis>& axes, const Outcomes& run) {
  if (into.failures.empty() || other.failures.empty() ||
      into.first->failure->verdict != other.first->failure->verdict) {
    return false;
  }
  Outcomes both = into.outcomes;
  std::ranges::copy(other.outcomes.failed, std::back_inserter(both.failed));
  std::ranges::copy(other.outcomes.passed, std::back_inserter(both.passed));
  const std::vector<Rule> rules = learn_rules(axes_of_rules(axes), both, run);
  for (const Inquiry* part : {static_cast<const Inquiry*>(&into), &other}) {
    const auto ruled_out = [&](const std::vector<Rule>& by) {
      return std::ranges::count_if(part->outcomes.passed, [&](const Traits& of) { return !admit(by, of); });
    };
    if (2 * ruled_out(rules) <= ruled_out(part->rules) && !part->rules.empty()) return false;
  }
  into.rules = rules;
  into.outcomes = both;
  return true;
}

/// The causes of the failure whose first cause fits the most calls, less those that fit no second one.
std::vector<Cause> shared_causes(const std::vector<Result>& failures) {
  const auto calls_fitted = [&](const Cause& cause) {
    return std::ranges::count_if(
        failures, [&](const Result& of) { return std::ranges::count(of.causes, cause.id, &Cause::id) > 0; });
  };
  const Result& best = *std::ranges::max_element(
      failures, {}, [&](const Result& of) { return of.causes.empty() ? 0 : calls_fitted(of.causes.front()); });
  std::vector<Cause> causes;
  std::ranges::copy_if(best.causes, std::back_inserter(causes), [&](const Cause& of) { return calls_fitted(of) > 1; });
  if (causes.size() > 1 && !best.has(RemarkTag::joint_causes)) {
    if (calls_fitted(causes[1]) >= calls_fitted(causes[0])) causes[0].text += " This fits as well: " + causes[1].text;
    causes.resize(1);
  }
  // Its rows and keys are not those of the case that is replayed.
  if (!causes.empty() && &best != &failures.front()) {
    causes.front().text = fmt::format("In {}: {}", best.case_name, causes.front().text);
  }
  return causes;
}

/// Where the run has no two calls of one cause, the experiments may.
std::vector<Cause> causes_of(const Inquiry& inquiry, const Runner& runner) {
  std::vector<Result> failures;
  failures.reserve(inquiry.cases.size());
  for (const Observed* of : inquiry.cases) failures.push_back(*of->failure);
  if (auto causes = shared_causes(failures); !causes.empty() || inquiry.failures.size() < 3 || inquiry.ran_out)
    return causes;
  for (const std::size_t thirds : {1, 2}) {
    CaseRun run = runner.run(inquiry.failures[inquiry.failures.size() * thirds / 3].item);
    if (!has_wrong_outputs(run.trial)) continue;
    diagnose_trial(runner.backend, *run.oracle, runner.make_oracle, run.trial);
    failures.push_back(*std::ranges::find(run.trial.results, Verdict::fail, &Result::verdict));
    failures.back().case_name = "a variation of the case";
  }
  return shared_causes(failures);
}

/// Those of a few axes on which two levels or more failed, and no rule bears.
std::vector<std::string> indifferent_axes(const Inquiry& inquiry, const std::vector<Axis>& axes) {
  std::vector<std::string> nouns;
  for (const char* name : {"dtype", "mask", "head_dim", "layout"}) {
    const Axis& axis = axis_named(axes, name);
    std::set<Level> failing;
    for (const Traits& traits : inquiry.outcomes.failed) failing.insert(traits.at(name));
    const auto has_failed = [&](const Traits& traits) { return failing.contains(traits.at(name)); };
    if (failing.size() > 1 && std::ranges::all_of(inquiry.outcomes.passed, has_failed)) nouns.push_back(axis.noun);
  }
  return nouns;
}

std::string joined_with_and(std::vector<std::string> parts) {
  const std::string last = parts.back();
  parts.pop_back();
  const bool is_long =
      std::ranges::any_of(parts, [](const std::string& part) { return part.find(" or ") != std::string::npos; });
  return parts.empty() ? last : fmt::format("{}{} and {}", fmt::join(parts, ", "), is_long ? "," : "", last);
}

std::string text_of(const Inquiry& inquiry, const std::vector<Condition>& conditions, const std::vector<Axis>& axes) {
  std::vector<std::string> sentences;
  if (!inquiry.order.finding.empty()) {
    sentences.push_back(inquiry.order.finding);
  } else if (!conditions.empty()) {
    std::vector<std::string> parts;
    std::ranges::transform(conditions, std::back_inserter(parts), &Condition::text);
    sentences.push_back(fmt::format("Only with {}.", joined_with_and(parts)));
  } else if (!inquiry.ran_out) {
    sentences.emplace_back(inquiry.outcomes.passed.empty() && inquiry.failures.size() > 1
                               ? "In every variation that was tried."
                               : "No condition was found.");
  }
  if (const auto any = indifferent_axes(inquiry, axes); !any.empty()) {
    sentences.push_back(fmt::format("Any {}.", joined_with_and(any)));
  }
  if (const std::string& earlier = inquiry.order.earlier_case; !earlier.empty()) {
    sentences.push_back(fmt::format("{} fails after {}.", inquiry.first->item.name, earlier));
  }
  if (inquiry.ran_out) sentences.emplace_back("The search for conditions reached its limit of calls or time.");
  return fmt::format("{}", fmt::join(sentences, " "));
}

Common summary_of(const Inquiry& inquiry, const std::vector<Axis>& axes, const Runner& runner) {
  Common common{
      .backend = runner.backend.name(), .conditions = inquiry.order.conditions, .after = inquiry.order.earlier_case};
  for (const Rule& rule : inquiry.rules) common.conditions.push_back({rule.axis->name, describe(rule)});
  common.text = text_of(inquiry, common.conditions, axes);
  for (const Observed* of : inquiry.cases) common.cases.push_back(of->item.name);
  common.causes = causes_of(inquiry, runner);
  const Observed& smallest =
      inquiry.failures.empty()
          ? *inquiry.first
          : *std::ranges::min_element(inquiry.failures, {}, [](const Observed& of) {
              return work_of(of.traits) / (size_on(of.traits, "head_dim") + size_on(of.traits, "value_dim"));
            });
  common.smallest = describe_case(smallest.item.traits, axes);
  common.tensor = smallest.failure->tensor;
  common.worst = smallest.failure->stats.worst;
  return common;
}

}  // namespace

std::vector<Common> find_common(const Runner& runner, const std::vector<Observed>& cases,
                                const std::vector<Axis>& axes) {
  Outcomes run;
  std::vector<const Observed*> unexplained;
  for (const Observed& of : cases) {
    (of.failure ? run.failed : run.passed).push_back(of.traits);
    if (of.failure) unexplained.push_back(&of);
  }
  std::vector<Inquiry> inquiries;
  for (int search = 0; search < most_searches && !unexplained.empty(); ++search) {
    const Observed* first = best_to_study(unexplained);
    Inquiry found = study(*first, cases, axes, runner, run);
    auto home = std::ranges::find_if(inquiries, [&](Inquiry& known) { return absorb(known, found, axes, run); });
    Inquiry& inquiry = home != inquiries.end() ? *home : inquiries.emplace_back(std::move(found));
    std::ranges::stable_partition(unexplained, [&](const Observed* of) { return of == first; });
    std::erase_if(unexplained, [&](const Observed* of) {
      if (of != first && !inquiry.explains(*of)) return false;
      inquiry.cases.push_back(of);
      return true;
    });
    if (inquiry.ran_out) break;
  }
  std::vector<Common> groups(inquiries.size());
  std::ranges::transform(inquiries, groups.begin(), [&](const Inquiry& of) { return summary_of(of, axes, runner); });
  return groups;
}

}  // namespace attnparity::inline runs
