#include "framework/runs/gate/experiments.hpp"

#include <algorithm>

#include "framework/explain/shrink.hpp"
#include "framework/record/outcome.hpp"
#include "framework/runs/gate/call_traits.hpp"

namespace attnparity::inline runs {
namespace {

constexpr Index most_experiments = 400;
/// For a kernel that hangs, or compiles each new shape.
constexpr std::chrono::seconds longest_search{60};
/// An experiment may be as large as 4 heads of 512 x 512 x 128, or twice the first case.
constexpr double ordinary_work = 0x1p28;

}  // namespace

std::optional<Observed> observe(const GateCase& item, const CaseRun& run) {
  const std::vector<Result>& results = run.trial.results;
  const auto failure = std::ranges::find_if(results, is_failure);
  const bool tells_nothing = run.is_refused() || std::ranges::any_of(results, &Result::is_known);
  if (item.traits.empty() || (failure == results.end() && tells_nothing)) return std::nullopt;
  Observed observed{item, with_call_traits(item.traits, *run.oracle), std::nullopt, run.time};
  if (failure != results.end()) observed.failure = *failure;
  if (results.back().verdict == Verdict::unsupported) observed.traits["gradients"] = "no";
  return observed;
}

double work_of(const Traits& traits) { return explain::work_of(shape_of(traits)); }

Experiments::Experiments(const Runner& runner, const Observed& first)
    : runner_(runner), first_(first), deadline_(std::chrono::steady_clock::now() + longest_search) {
  // Too few would fit to show anything. A slow result may be a compiler's doing, but a slow crash is a hang,
  // unless it is quick the next time, when the kernel has been compiled.
  const auto longest = longest_search / (first.failure->verdict == Verdict::crashed ? 60 : 10);
  ran_out_ = first.time > longest && (first.time > longest_search / 4 || runner.run(first.item).time > longest);
}

bool Experiments::may_call() {
  ran_out_ |= calls_++ == most_experiments || std::chrono::steady_clock::now() > deadline_;
  return !ran_out_;
}

bool Experiments::fails_after(const GateCase& earlier, const GateCase& item) {
  if (!may_call()) return false;
  CaseRun run = runner_.run(earlier);
  runner_.call_again(earlier, run);
  return std::ranges::any_of(runner_.run(item).trial.results, is_failure);
}

std::optional<Observed> Experiments::run(GateCase item) {
  if (work_of(item.traits) > std::max(ordinary_work, 2 * work_of(first_.traits)) || !may_call()) return std::nullopt;
  if (unrelated_) {
    runner_.refuses(*unrelated_);
    if (!item.make_earlier) item.make_earlier = item.make_problem;
  }
  CaseRun run = runner_.run(item);
  if (first_.failure->has(RemarkTag::later_call)) runner_.call_again(item, run);
  std::optional<Observed> observed = observe(item, run);
  const bool fails_otherwise = observed && observed->failure && observed->failure->verdict != first_.failure->verdict;
  return fails_otherwise ? std::nullopt : observed;
}

std::optional<bool> Experiments::fails_unrecorded(const GateCase& item) {
  const std::optional<Observed> observed = run(item);
  return observed ? std::optional(observed->failure.has_value()) : std::nullopt;
}

std::optional<bool> Experiments::fails(const GateCase& item) {
  const auto [answer, is_new] = answers_.try_emplace(item.traits);
  if (!is_new) return answer->second;
  if (const std::optional<Observed> observed = run(item)) {
    answer->second = observed->failure.has_value();
    (observed->failure ? outcomes_.failed : outcomes_.passed).push_back(observed->traits);
    if (observed->failure) failures_.push_back(*observed);
  }
  return answer->second;
}

}  // namespace attnparity::inline runs
