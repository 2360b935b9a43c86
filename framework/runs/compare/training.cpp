#include "framework/runs/compare/training.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <ranges>
#include <set>
#include <span>

#include "framework/base/core/error.hpp"
#include "framework/base/core/words.hpp"
#include "framework/base/numeric/rounding.hpp"
#include "framework/judge/limits.hpp"
#include "framework/record/outcome.hpp"
#include "framework/runs/compare/equivalence.hpp"

namespace attnparity::inline runs {
namespace {

/// The chance that any interval of a report misses its true mean. Bonferroni's rule shares it among them.
constexpr double family_alpha = 0.05;

using Runs = std::vector<const TrainingRun*>;

bool all_finite(const std::vector<double>& values) {
  return std::ranges::all_of(values, [](double value) { return std::isfinite(value); });
}

double later_loss(const TrainingRun& run) {
  const auto later = std::span(run.loss).subspan(run.loss.size() / 2);
  double sum = 0;
  for (const double loss : later) sum += loss;
  return sum / static_cast<double>(later.size());
}

double gap_between(const TrainingRun& run, const TrainingRun& baseline, TrainingMeasure measure) {
  if (run.loss.size() != baseline.loss.size()) {
    throw InputError(fmt::format("with seed {}, {} took {} steps and {} took {}", run.seed, run.implementation,
                                 run.loss.size(), baseline.implementation, baseline.loss.size()));
  }
  if (measure == TrainingMeasure::metric) return run.metric - baseline.metric;
  if (measure == TrainingMeasure::loss) return later_loss(run) - later_loss(baseline);
  double sum = 0;
  for (std::size_t step = 0; step < run.loss.size(); ++step) {
    const double a = run.gradient_norm[step];
    const double b = baseline.gradient_norm[step];
    if (a != b) sum += 2 * (a - b) / (a + b);
  }
  return sum / static_cast<double>(run.loss.size());
}

/// The runs of one accumulation, paired by seed.
class Setting {
 public:
  Setting(const TrainingExperiment& experiment, Index accumulation)
      : experiment_(experiment), accumulation_(accumulation) {
    // A seed that only repeats another's run is no further evidence.
    for (const TrainingRun* run : runs_of(baseline())) {
      const auto is_same = [&](const TrainingRun* other) {
        return other->loss == run->loss && other->gradient_norm == run->gradient_norm;
      };
      if (std::ranges::none_of(distinct_, is_same)) distinct_.push_back(run);
    }
  }

  std::vector<TrainingDifference> differences_of(const std::string& name, double alpha) const {
    std::vector<TrainingDifference> differences;
    for (const auto measure : {TrainingMeasure::loss, TrainingMeasure::gradient_norm, TrainingMeasure::metric}) {
      if (measure == TrainingMeasure::metric && !experiment_.has_metric) continue;
      TrainingDifference subject{name, accumulation_, measure, std::ssize(distinct_)};
      if (diverged(name) + diverged(baseline()) + diverged(TrainingRecord::control) > 0) {
        subject.answer = TrainingAnswer::diverged;
      } else {
        subject = paired_test(
            subject, {gaps(name, measure), gaps(TrainingRecord::control, measure), resolution(measure)}, alpha);
      }
      differences.push_back(subject);
    }
    return differences;
  }

  /// Decided by the gravest of an implementation's differences.
  void conclude(Result& result, const std::vector<TrainingDifference>& differences) const {
    for (const TrainingDifference& each : differences) {
      const double least_bias = std::max({each.low, -each.high, 0.0});
      if (each.seeds >= fewest_seeds && std::isfinite(least_bias)) {
        result.stats.budget_used = std::max(result.stats.budget_used, share_of(least_bias, each.noise));
      }
    }
    const TrainingDifference gravest = std::ranges::max(differences, {}, &TrainingDifference::answer);
    if (gravest.answer == TrainingAnswer::within_noise) {
      result.verdict = Verdict::pass;
    } else if (gravest.answer == TrainingAnswer::biased) {
      result.verdict = Verdict::fail;
      result.reason = "Biased. " + describe(gravest);
    } else if (gravest.answer == TrainingAnswer::too_few_runs) {
      result.reason = "Too few runs to tell. " + (gravest.seeds < fewest_seeds ? lack_of_seeds() : describe(gravest));
    } else {
      conclude_diverged(result);
    }
  }

 private:
  const std::string& baseline() const { return experiment_.implementations.front().name; }

  Runs runs_of(const std::string& name) const {
    Runs runs;
    for (const TrainingRun& run : experiment_.runs) {
      if (run.implementation == name && run.accumulation == accumulation_) runs.push_back(&run);
    }
    return runs;
  }

  Index diverged(const std::string& name) const {
    return std::ranges::count_if(runs_of(name), [&](const TrainingRun* run) {
      return !all_finite(run->loss) || !all_finite(run->gradient_norm) ||
             (experiment_.has_metric && !std::isfinite(run->metric));
    });
  }

  std::vector<double> gaps(const std::string& name, TrainingMeasure measure) const {
    const Runs runs = runs_of(name);
    std::vector<double> gaps;
    for (const TrainingRun* partner : distinct_) {
      const auto run = std::ranges::find(runs, partner->seed, &TrainingRun::seed);
      if (run == runs.end()) throw InputError(fmt::format("{} has no run with seed {}", name, partner->seed));
      gaps.push_back(gap_between(**run, *partner, measure));
    }
    return gaps;
  }

  /// Losses and gradients are held in fp32 at best. Nothing is known of the user's metric.
  double resolution(TrainingMeasure measure) const {
    if (measure == TrainingMeasure::metric) return 0;
    if (measure == TrainingMeasure::gradient_norm) return fp32_format.unit_roundoff();
    double largest = 0;
    for (const TrainingRun* run : distinct_) largest = std::max(largest, std::abs(later_loss(*run)));
    return fp32_format.unit_roundoff() * largest;
  }

  std::string describe(const TrainingDifference& difference) const {
    return fmt::format(
        "Its {} differs from that of {} by {:+.2g}{} on average (interval {:+.2g} to {:+.2g}, from {}), where harmless "
        "rounding changes it by {:.2g}.",
        training_measure_names[static_cast<std::size_t>(difference.measure)], baseline(), difference.mean,
        difference.measure == TrainingMeasure::gradient_norm ? " of its size" : "", difference.low, difference.high,
        counted(difference.seeds, "seed"), difference.noise);
  }

  std::string lack_of_seeds() const {
    const bool has_repeats = distinct_.size() < runs_of(baseline()).size();
    return fmt::format("It takes {} seeds with distinct runs, and there {} {}.{}", fewest_seeds,
                       distinct_.size() == 1 ? "is" : "are", distinct_.size(),
                       has_repeats ? " Give more batches, or a function that makes the model." : "");
  }

  /// An implementation is to blame only if the run is stable without it.
  void conclude_diverged(Result& result) const {
    const Index runs = std::ssize(runs_of(baseline()));
    if (const Index others = diverged(baseline()) + diverged(TrainingRecord::control); others > 0) {
      result.reason = fmt::format("Diverged. Of the {} runs of {} and its control, {} reached NaN or infinity.",
                                  2 * runs, baseline(), others);
      return;
    }
    result.verdict = Verdict::fail;
    result.stats.budget_used = infinity;
    result.reason = fmt::format("Diverged. It reached NaN or infinity in {} of {}; {} and its control never did.",
                                diverged(result.backend), counted(runs, "run"), baseline());
  }

  const TrainingExperiment& experiment_;
  Index accumulation_;
  Runs distinct_;
};

void require_experiment(const TrainingExperiment& experiment) {
  if (experiment.implementations.size() < 2) throw InputError("training needs two or more implementations to compare");
  for (const TrainingRun& run : experiment.runs) {
    if (!run.loss.empty() && run.loss.size() == run.gradient_norm.size()) continue;
    throw InputError(fmt::format("a run needs a loss and a gradient norm for each step; one of {} has {} and {}",
                                 run.implementation, run.loss.size(), run.gradient_norm.size()));
  }
}

Result blank_result(const TrainingImplementation& implementation, std::string case_name) {
  Result result;
  result.case_name = std::move(case_name);
  result.backend = implementation.name;
  result.device = implementation.device;
  result.tensor = TensorId("training");
  return result;
}

Result stopped_result(const TrainingImplementation& implementation, const std::string& case_name) {
  Result result = blank_result(implementation, case_name);
  result.verdict = implementation.stopped;
  result.reason = implementation.reason;
  if (result.verdict == Verdict::fail) result.stats.budget_used = infinity;
  return result;
}

/// Adds the results, and returns the differences behind them.
std::vector<TrainingDifference> compare_with_baseline(const TrainingExperiment& experiment,
                                                      std::vector<Result>& results) {
  std::vector<TrainingImplementation> others;
  std::ranges::copy_if(experiment.implementations | std::views::drop(1), std::back_inserter(others),
                       [](const TrainingImplementation& each) { return each.reason.empty(); });
  if (others.empty() || !experiment.implementations.front().reason.empty()) return {};
  std::set<Index> accumulations;
  for (const TrainingRun& run : experiment.runs) accumulations.insert(run.accumulation);
  const std::size_t intervals = accumulations.size() * others.size() * (experiment.has_metric ? 3 : 2);
  const double alpha = family_alpha / static_cast<double>(intervals);

  std::vector<TrainingDifference> all;
  for (const Index accumulation : accumulations) {
    const Setting setting(experiment, accumulation);
    for (const TrainingImplementation& implementation : others) {
      const auto differences = setting.differences_of(implementation.name, alpha);
      results.push_back(blank_result(implementation, fmt::format("accumulation {}", accumulation)));
      setting.conclude(results.back(), differences);
      all.insert(all.end(), differences.begin(), differences.end());
    }
    std::ranges::copy(setting.differences_of(TrainingRecord::control, alpha), std::back_inserter(all));
  }
  return all;
}

Finding finding_for(const std::string& name, const std::string& baseline, const std::vector<Result>& results) {
  const std::string question = fmt::format("Does {} train as {} does?", name, baseline);
  auto own = results | std::views::filter([&](const Result& result) { return result.backend == name; });
  if (own.empty()) return {question, fmt::format("Cannot tell: {} could not finish its runs.", baseline)};
  const Result& worst = *std::ranges::max_element(own, {}, [](const Result& of) { return severity(of.verdict); });
  if (worst.verdict != Verdict::pass) {
    return {question,
            fmt::format("{} ({}): {}", is_failure(worst) ? "No" : "Cannot tell", worst.case_name, worst.reason)};
  }
  return {question, fmt::format("Yes: within noise. Every mean difference is shown to be under {} times the typical "
                                "effect of harmless rounding, and none is shown to exceed that effect.",
                                equivalence_margin)};
}

}  // namespace

Report judge_training(const TrainingExperiment& experiment) {
  require_experiment(experiment);
  const std::string& baseline = experiment.implementations.front().name;
  Report report;
  for (const TrainingImplementation& implementation : experiment.implementations) {
    if (!implementation.reason.empty()) report.results.push_back(stopped_result(implementation, experiment.name));
  }
  TrainingRecord record{baseline, 1 - family_alpha, equivalence_margin, experiment.runs,
                        compare_with_baseline(experiment, report.results)};
  for (const TrainingImplementation& implementation : experiment.implementations | std::views::drop(1)) {
    report.findings.push_back(finding_for(implementation.name, baseline, report.results));
  }
  report.model = ModelRecord{.name = experiment.name, .training = std::move(record)};
  return report;
}

}  // namespace attnparity::inline runs
