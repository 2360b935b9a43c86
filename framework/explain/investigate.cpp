#include "framework/explain/investigate.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "framework/base/core/words.hpp"
#include "framework/call/problem/wording.hpp"
#include "framework/explain/diagnosis/best_effort.hpp"
#include "framework/explain/diagnosis/diagnosis.hpp"
#include "framework/explain/probes/probes.hpp"
#include "framework/explain/serving_features.hpp"
#include "framework/explain/shrink.hpp"

namespace attnparity::inline explain {
namespace {

/// Probes run on a part of a call that is larger than this: 4 heads of 256 x 256 x 64.
constexpr double probed_work = 0x1p25;
/// Two readouts and every other probe fit in these.
constexpr Index probe_calls = 48;
constexpr Index narrowing_calls = 32;
constexpr Index shrinking_calls = 160;

/// However large the call, a phase costs at most 8 of it, or else what the probes of a small one do.
Subject::Allowance allowance(Index calls, const Problem& problem) {
  return {calls, std::max(8 * work_of(problem.shape()), probe_calls * probed_work)};
}

class Investigation {
 public:
  /// `call` holds the results as the judge gave them, and `result` the first that failed, diagnosed.
  Investigation(Subject subject, Observation call, Result& result)
      : subject_(std::move(subject)), call_(std::move(call)), result_(result), diagnosed_(result.causes) {}

  void probe() {
    Observation part = call_;
    subject_.allow(allowance(narrowing_calls, call_.problem()));
    const auto same_symptom = [](const Observation&) { return true; };
    const Cut origin = narrow(first_problem(), fails_so(same_symptom, part), probed_work).cut;
    if (!is_plain(part.problem()) && !is_cheap_to_pad(part.problem())) return;

    subject_.allow(allowance(probe_calls, call_.problem()));
    const Departure departure = result_.tensor == Role::out ? first_departure(subject_, part, origin) : Departure{};
    stage_ = departure.stage;
    if (diagnosed_.empty()) name_causes(part, departure);
    if (result_.has(RemarkTag::rival_causes)) separate(part);
    remark_on(departure, origin);
  }

  SmallCase shrink_case() {
    Observation small = call_;
    subject_.allow(allowance(shrinking_calls, call_.problem()));
    const Index calls_before = subject_.calls();
    const Shrunk shrunk =
        shrink(first_problem(), fails_so([&](const auto& call) { return in_the_same_way(call); }, small));
    const std::string calls =
        counted(subject_.calls() - calls_before, "call") + (subject_.ran_out() ? ", the limit" : "");
    if (shrunk.cut == Cut::whole(call_.problem().shape()) && shrunk.dropped.empty()) {
      result_.remarks.push_back(
          {RemarkTag::shrunk, fmt::format("No smaller case was found that fails in the same way ({}).", calls)});
    } else {
      result_.remarks.push_back(
          {RemarkTag::shrunk, fmt::format("Shrunk to {} ({}), which fails in the same way: {}{}.",
                                          problem_in_words(shrunk.problem.describe()), calls, shrunk.cut.describe(),
                                          shrunk.dropped.empty() ? "" : ", without " + listed(shrunk.dropped))});
    }
    if (subject_.crash()) result_.remarks.push_back({RemarkTag::cut_short, *subject_.crash()});
    if (!result_.tensor.is_gradient()) small.outputs.gradients = {};
    return {shrunk.problem, small.outputs, small.profile};
  }

 private:
  /// The backward pass is left out where the forward pass is wrong already.
  Problem first_problem() const {
    const Problem& problem = call_.problem();
    return result_.tensor.is_gradient() ? problem : problem.without_dout();
  }

  /// Accepts a call in which the same tensor fails, with NaN or without as at first, and of which `also` holds.
  /// It leaves the last one that it accepted in `accepted`.
  StillFails fails_so(std::function<bool(const Observation&)> also, Observation& accepted) {
    return [this, also = std::move(also), &accepted](const Problem& problem) {
      const std::optional<Observation> call = subject_.observe(problem);
      if (!call || !call->fails(result_.tensor)) return false;
      const bool finite = call->result(result_.tensor)->stats.non_finite == 0;
      if (finite != (result_.stats.non_finite == 0) || !also(*call)) return false;
      accepted = *call;
      return true;
    };
  }

  /// A tiny case fits many causes, so it must not gain rivals, nor a cause where there was none.
  bool in_the_same_way(const Observation& call) {
    if (result_.tensor.is_gradient()) return !call.fails();
    const std::vector<Cause> causes = subject_.causes(call, result_.tensor);
    const auto is_named = [&](const Cause& cause) { return names(causes, cause.id); };
    if (result_.has(RemarkTag::joint_causes)) return std::ranges::all_of(diagnosed_, is_named);
    if (!diagnosed_.empty()) return names(causes, result_.causes.front().id) && causes.size() <= diagnosed_.size();
    if (!causes.empty()) return names(result_.causes, causes.front().id);
    return !stage_ || first_departure(subject_, call, Cut::whole(call.problem().shape())).stage == stage_;
  }

  void name_causes(const Observation& part, const Departure& departure) {
    result_.causes =
        departure.cause ? std::vector{*departure.cause} : find_causes(subject_, part, result_.tensor, departure.stage);
    if (result_.causes.empty()) return;
    for (Remark& remark : result_.remarks) {
      if (remark.tag != RemarkTag::unexplained) continue;
      remark = {RemarkTag::probes, "These outputs alone do not show it: no known fault leaves only noise."};
    }
  }

  void separate(const Observation& part) {
    const Separation separation = separate_causes(subject_, part, result_.tensor, diagnosed_);
    if (separation.text.empty()) return;
    result_.causes = separation.causes;
    std::erase_if(result_.remarks, [](const Remark& remark) { return remark.tag == RemarkTag::rival_causes; });
    result_.remarks.push_back({RemarkTag::probes, separation.text});
  }

  void remark_on(const Departure& departure, const Cut& origin) {
    std::string remark = "Probes";
    if (origin != Cut::whole(call_.problem().shape())) remark += fmt::format(" of {}", origin.describe());
    if (departure.stage) {
      remark += fmt::format(" find the first departure in the {}.", stage_name(*departure.stage));
    } else {
      remark += " find no stage that departs.";
    }
    const bool said_as_cause = departure.cause && diagnosed_.empty();
    if (!departure.text.empty())
      result_.remarks.push_back({RemarkTag::probes, said_as_cause ? remark : remark + " " + departure.text});
  }

  Subject subject_;
  Observation call_;
  Result& result_;
  std::vector<Cause> diagnosed_;  ///< From the outputs alone.
  std::optional<Stage> stage_;
};

}  // namespace

bool has_wrong_outputs(const Trial& trial) {
  const Verdict backward = trial.attempt.backward_verdict;
  return trial.attempt.outputs && backward != Verdict::crashed && backward != Verdict::fail &&
         has_failure(trial.results);
}

void diagnose_trial(const Backend& backend, Oracle& oracle, const OracleFactory& make_oracle, Trial& trial) {
  if (!trial.attempt.outputs) return;
  diagnose(*oracle_for(trial.attempt, oracle), make_oracle, backend.profile_for(oracle.problem()),
           *trial.attempt.outputs, trial.results, {.blind_spots = !has_wrong_outputs(trial)});
}

void investigate(Backend& backend, Oracle& oracle, const OracleFactory& make_oracle, Trial& trial,
                 const InvestigationOptions& options) {
  const std::vector<Result> judged = trial.results;
  diagnose_trial(backend, oracle, make_oracle, trial);
  if (!trial.attempt.outputs || !has_wrong_outputs(trial)) return;
  Observation call{oracle_for(trial.attempt, oracle), backend.profile_for(oracle.problem()), *trial.attempt.outputs,
                   judged};
  Result& result = *std::ranges::find(trial.results, Verdict::fail, &Result::verdict);
  Investigation investigation({backend, make_oracle}, std::move(call), result);
  const auto probe = [&] { investigation.probe(); };
  if (!result.tensor.is_gradient() && !explain_or_remark(trial.results, "No cause could be sought with probes", probe))
    return;
  std::optional<SmallCase> small;
  explain_or_remark(trial.results, "No smaller case could be sought", [&] { small = investigation.shrink_case(); });
  if (small && options.on_small_case) options.on_small_case(*small, result);
}

}  // namespace attnparity::inline explain
