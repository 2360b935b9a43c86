#include "framework/runs/gate/recorder.hpp"

#include <algorithm>
#include <new>
#include <span>
#include <utility>

#include "framework/base/core/error.hpp"
#include "framework/base/core/words.hpp"
#include "framework/record/outcome.hpp"
#include "framework/runs/gate/common.hpp"
#include "framework/runs/gate/common_sites.hpp"
#include "framework/runs/gate/kinds.hpp"
#include "framework/runs/gate/measurement.hpp"
#include "framework/runs/gate/witness.hpp"

namespace attnparity::inline runs {
namespace {

// Seeking a cause costs up to a hundred times what judging does, so of the drawn and fitted cases, which may be
// thousands, only the first few small ones get that.
constexpr Index most_further_diagnoses = 16;
constexpr double small_work = 0x1p22;

/// Whether the result is inside a budget that is too wide to show anything. That is no fault of the backend, and it
/// leaves a run undecided only where the case is required.
bool shows_nothing(const Result& result, const GateCase& item) {
  return result.budget_is_blind || (result.verdict == Verdict::inconclusive && !item.is_required);
}

/// The backend took the case, so --require-all is met.
void count_as_untested(Result& result) {
  result.verdict = Verdict::unsupported;
  if (result.budget_is_blind) {
    result.reason = "the budget of its profile would admit an output that ignores the scores";
  } else if (result.stats.elements > 0) {
    result.reason = "rounding could explain so much there that a pass would mean little";
  }
  result.stats = {};
  result.tests = {};
}

bool needs_cause(const Trial& trial) {
  const auto is_of_first_call = [](const Result& of) { return is_failure(of) && !of.has(RemarkTag::later_call); };
  return has_wrong_outputs(trial) && std::ranges::any_of(trial.results, is_of_first_call);
}

}  // namespace

Recorder::Recorder(Runner runner, const std::vector<Axis>& axes, const std::vector<GateCase>& cases,
                   const GateOptions& options, Regression* regression, Report& report, bool is_part)
    : runner_(runner),
      axes_(axes),
      options_(options),
      regression_(regression),
      report_(report),
      gate_(*report.gate),
      fitter_(runner_, axes, cases),
      is_part_(is_part) {}

void Recorder::run_case(const GateCase& item, std::shared_ptr<Oracle>& oracle) {
  CaseRun run = runner_.run(item, oracle);
  const bool is_refused = run.is_refused();
  record(item, std::move(run));
  // What the baseline holds is run though the backend may now take more, or it would be lost.
  std::set<std::string> names;
  if (regression_ != nullptr && item.changed && options_.case_patterns.empty())
    names = regression_->fitted_names(item.name, backend().name());
  if (auto fitted = is_refused && item.may_be_fitted && !item.unsupported ? fitter_.fit(item) : std::nullopt) {
    names.erase(fitted->first.name);
    record(fitted->first, std::move(fitted->second));
  }
  for (const std::string& name : names) {
    const GateCase fitted = fitted_case_named(name, item, axes_);
    record(fitted, runner_.run(fitted));
  }
}

void Recorder::record(const GateCase& item, CaseRun run) {
  std::vector<Result>& results = run.trial.results;
  runner_.call_again(item, run);
  if (run.consistency.repeatable.has_value()) gate_.consistency.push_back(run.consistency);

  const std::size_t earlier_objections = gate_.objections.size();
  const bool is_held = options_.standard ? options_.standard->holds(item) : !item.is_searched;
  const std::vector<Measurement> measurements = is_held ? measure_passes(item, run) : std::vector<Measurement>{};
  gate_.measurements.insert(gate_.measurements.end(), measurements.begin(), measurements.end());
  if (regression_ != nullptr && is_held) {
    regression_->mark_known_failures(label_of(item), results);
    regression_->compare_case(run, measurements);
  }
  object_to_shortfalls(item, run);
  CaseTrace trace{.name = item.name, .needs_cause = needs_cause(run.trial), .seconds = run.time.count()};
  if (trace.needs_cause) explain(run, is_part_ ? least_depth(item) : next_depth(item));
  if (results.front().verdict == Verdict::pass &&
      std::ranges::count(gate_.witnesses, backend().name(), &Witness::backend) == 0 &&
      could_show_basic_faults(*run.oracle, runner_.make_oracle, backend().profile_for(run.oracle->problem()))) {
    gate_.witnesses.push_back({item.name, backend().name()});
  }
  if (std::optional<Observed> observed = observe(item, run);
      observed && (observed->failure || results.front().verdict == Verdict::pass)) {
    trace.traits = observed->traits;
    observed_.push_back(std::move(*observed));
  }
  if (is_part_) traces_.push_back(std::move(trace));
  if (std::ranges::any_of(results, is_failure)) failing_cases_.push_back(item);

  for (Objection& objection : std::span(gate_.objections).subspan(earlier_objections))
    objection.replay = replay({item.name});
  settle(item, results);
  std::ranges::move(results, std::back_inserter(report_.results));
}

void Recorder::settle(const GateCase& item, std::span<Result> results) {
  const std::string command = replay({item.name});
  for (Result& result : results) {
    if (result.replay.empty()) result.replay = command;
    if (result.verdict == Verdict::pass && result.has(RemarkTag::blind_spots) && result.tensor == Role::out) {
      note_once("Where P is rounded to fp8, an error of a few percent passes. Each such result says how large.",
                report_);
    }
    if (shows_nothing(result, item)) count_as_untested(result);
  }
}

void Recorder::adopt(const std::vector<GateCase>& cases, const std::vector<CaseTrace>& traces,
                     const std::set<std::string>& deadly) {
  deadly_ = deadly;
  const bool may_call = options_.investigation.probed_failures > 0;
  auto origin = cases.begin();
  auto next = report_.results.begin();
  for (const CaseTrace& trace : traces) {
    if (origin->name != trace.name && origin->name != origin_of(trace.name)) ++origin;
    const GateCase item = origin->name == trace.name ? *origin : fitted_case_named(trace.name, *origin, axes_);
    const auto end =
        std::find_if(next + 1, report_.results.end(), [](const Result& of) { return of.tensor == Role::out; });
    const std::span<Result> results(std::exchange(next, end), end);
    if (const Depth depth = trace.needs_cause && may_call ? next_depth(item) : Depth::none; depth > least_depth(item)) {
      explain_again(item, depth, results);
    }
    const auto failure = std::ranges::find_if(results, is_failure);
    const bool has_failed = failure != results.end();
    if (trace.traits) {
      observed_.push_back({item, *trace.traits, has_failed ? std::optional(*failure) : std::nullopt,
                           std::chrono::duration<double>(trace.seconds)});
    }
    if (has_failed && may_call && !deadly.contains(item.name)) failing_cases_.push_back(item);
  }
}

/// The part's outputs are gone, so the call is made again. If it ends otherwise, as a race may, the part's results
/// stay.
void Recorder::explain_again(const GateCase& item, Depth depth, std::span<Result> results) {
  CaseRun run = runner_.run(item);
  std::vector<Result>& again = run.trial.results;
  const auto is_same = [&](const Result& first, const Result& second) {
    return first.tensor == second.tensor && ((first.verdict == Verdict::unsupported && shows_nothing(second, item)) ||
                                             (first.verdict == second.verdict && first.reason == second.reason));
  };
  if (!std::ranges::equal(results, again, is_same)) return;
  for (std::size_t i = 0; i < again.size(); ++i) again[i].is_known = results[i].is_known;
  explain(run, depth);
  settle(item, again);
  std::ranges::move(again, results.begin());
}

Measurement Recorder::label_of(const GateCase& item) const {
  const auto source = options_.sources.find(backend().name());
  return {.case_name = item.name,
          .backend = backend().name(),
          .hash = "",
          .case_hash = stable_hash(item.definition).substr(0, 8),
          .source = source == options_.sources.end() ? "" : source->second};
}

std::vector<Measurement> Recorder::measure_passes(const GateCase& item, const CaseRun& run) const {
  const Measurement label = label_of(item);
  std::vector<Measurement> measurements;
  // The trial may then be of a part of the case.
  if (std::ranges::any_of(run.trial.results, [](const Result& of) { return of.has(RemarkTag::later_call); })) return {};
  for (const Result& result : run.trial.results) {
    if (result.verdict != Verdict::pass && !result.budget_is_blind) continue;
    const Tensor& tensor = *find_tensor(*run.trial.attempt.outputs, result.tensor);
    Measurement& now = measurements.emplace_back(measure(result, tensor, label.case_hash));
    now.source = label.source;
    now.repeatable = run.consistency.repeatable;
  }
  return measurements;
}

Recorder::Depth Recorder::next_depth(const GateCase& item) {
  const bool is_small = item.is_required || work_of(item.traits) <= small_work;
  if ((is_small || probed_ == 0) && probed_ < options_.investigation.probed_failures) {
    ++probed_;
    return Depth::probed;
  }
  if (!item.is_required && is_small && further_diagnoses_++ < most_further_diagnoses) return Depth::diagnosed;
  return least_depth(item);
}

/// A pass gets no remark on what its inputs could not have shown: other cases of the suite are there for that.
void Recorder::explain(CaseRun& run, Depth depth) {
  if (depth == Depth::probed) {
    investigate(runner_.backend, *run.oracle, runner_.make_oracle, run.trial, options_.investigation);
  } else if (depth == Depth::diagnosed) {
    diagnose_trial(backend(), *run.oracle, runner_.make_oracle, run.trial);
  }
}

void Recorder::object_to_shortfalls(const GateCase& item, const CaseRun& run) {
  for (const Result& result : run.trial.results) {
    if (result.verdict != Verdict::unsupported || !options_.require_all || !item.is_required) continue;
    gate_.objections.push_back({item.name, result.backend, result.tensor,
                                "Every case is required, and this one is unsupported: " + result.reason});
  }
  const auto demand = [&](Demand what, bool is_broken, const char* reason) {
    if (!is_broken || std::ranges::count(options_.demands, what) == 0) return;
    gate_.objections.push_back({item.name, backend().name(), Role::out, reason, "", what});
  };
  const Consistency& bits = run.consistency;
  demand(Demand::repeatable, bits.repeatable == false, "A second call on the same inputs gave other bits.");
  demand(Demand::batch_invariant, bits.batch_invariant == false,
         "The last entry of the batch has other bits when it runs alone.");
  demand(Demand::batch_invariant,
         bits.repeatable == false && std::ranges::count(options_.demands, Demand::repeatable) == 0,
         "Its bits cannot be the same in any batch: a second call on the same inputs gave others.");
}

std::string Recorder::replay(const std::vector<std::string>& cases) const {
  return options_.replay_cases ? options_.replay_cases(cases, backend().name()) : "";
}

void Recorder::finish() {
  apply_common_sites(runner_, failing_cases_, report_.results);
  std::ranges::move(tally_kinds(backend().name(), observed_, axes_), std::back_inserter(gate_.kinds));
  if (options_.investigation.probed_failures == 0) return;
  std::erase_if(observed_, [&](const Observed& of) { return deadly_.contains(of.item.name); });
  std::vector<Common> groups;
  try {
    groups = find_common(runner_, observed_, axes_);
  } catch (const InputError& error) {  // A verdict must not be lost for want of its explanation.
    report_.notes.push_back(sentence(std::string("What the failures share could not be sought: ") + error.what()));
  } catch (const std::bad_alloc&) {
    report_.notes.emplace_back("There was not enough memory to seek what the failures share.");
  }
  for (Common& common : groups) {
    common.replay = replay(common.after.empty() ? std::vector{common.cases.front()}
                                                : std::vector{common.after, common.cases.front()});
    gate_.common.push_back(std::move(common));
  }
}

}  // namespace attnparity::inline runs
