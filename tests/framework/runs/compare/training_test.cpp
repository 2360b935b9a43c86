#include "framework/runs/compare/training.hpp"

#include <catch2/catch_approx.hpp>
#include <catch2/catch_test_macros.hpp>
#include <cmath>
#include <map>
#include <tuple>

#include "framework/base/core/error.hpp"
#include "framework/base/core/random.hpp"
#include "framework/runs/compare/equivalence.hpp"

namespace attnparity {
namespace {

using Catch::Approx;

TEST_CASE("Student's quantiles are those of the tables") {
  for (const auto& [alpha, freedom, t] : {std::tuple(0.05, 1, 12.7062), std::tuple(0.05, 2, 4.30265),
                                          std::tuple(0.01, 9, 3.24984), std::tuple(0.001, 30, 3.64596)}) {
    CHECK(student_quantile(alpha, freedom) == Approx(t).epsilon(1e-5));
  }
}

TEST_CASE("a paired interval is the textbook's, and is never narrower than the control's") {
  const std::vector<double> differences{1, 2, 3};
  const std::vector<double> control{0.1, -0.1, 0.1};
  const TrainingDifference wide = paired_test({}, {differences, control}, 0.05);
  CHECK(wide.noise == Approx(0.1));
  CHECK(wide.high == Approx(2 + 4.30265 / std::sqrt(3.0)));
  CHECK(wide.answer == TrainingAnswer::too_few_runs);  // Not significant, which is no evidence of equivalence.
  const std::vector<double> equal{0.2, 0.2, 0.2};
  CHECK(paired_test({}, {equal, control}, 0.05).low == Approx(0.2 - 0.430265 / std::sqrt(3.0)));
}

/// The runs of "mine" differ from the baseline's by bias + scatter x N(0, 1), in units of the control's deviation.
struct Synthetic {
  Index seeds = 10;
  double bias = 0;
  double scatter = 1;

  TrainingExperiment make(Index trial = 0) const {
    TrainingExperiment experiment{"m", {{"base"}, {"mine"}}, {}, true};
    for (const Index accumulation : {1, 2}) {
      for (Index seed = 0; seed < seeds; ++seed) {
        const Random random = Random(trial).stream(accumulation).stream(seed);
        const auto add = [&](const char* name, double mean, double deviation) {
          const auto figure = [&](Index i) {
            return 1 + 0.1 * random.uniform(i) + 1e-3 * (mean + deviation * random.stream(name).normal(i));
          };
          experiment.runs.push_back(
              {name, accumulation, static_cast<std::uint64_t>(seed), {figure(0)}, {figure(1)}, figure(2)});
        };
        add("base", 0, 0);
        add(TrainingRecord::control, 0, 1);
        add("mine", bias, scatter);
      }
    }
    return experiment;
  }

  std::map<Verdict, Index> verdicts_of_200() const {
    std::map<Verdict, Index> counts;
    for (Index trial = 0; trial < 200; ++trial) ++counts[overall_verdict(judge_training(make(trial)))];
    return counts;
  }
};

TEST_CASE("rounding is within noise given enough seeds, and is not called biased") {
  for (const Index seeds : {3, 5, 10, 20}) CHECK(Synthetic{.seeds = seeds}.verdicts_of_200()[Verdict::fail] <= 1);
  CHECK(Synthetic{.seeds = 2}.verdicts_of_200()[Verdict::inconclusive] == 200);
  CHECK(Synthetic{.seeds = 10}.verdicts_of_200()[Verdict::pass] >= 150);
  CHECK(Synthetic{.seeds = 20}.verdicts_of_200()[Verdict::pass] >= 198);
}

TEST_CASE("a bias of either sign is found, and scatter does not pass for noise") {
  CHECK(Synthetic{.bias = 4}.verdicts_of_200()[Verdict::fail] == 200);
  CHECK(Synthetic{.bias = -4}.verdicts_of_200()[Verdict::fail] == 200);
  CHECK(Synthetic{.seeds = 50, .bias = 2}.verdicts_of_200()[Verdict::fail] == 200);
  for (const Index seeds : {3, 5, 10})
    CHECK(Synthetic{.seeds = seeds, .bias = 3}.verdicts_of_200()[Verdict::pass] == 0);
  auto scattered = Synthetic{.scatter = 20}.verdicts_of_200();
  CHECK(scattered[Verdict::pass] == 0);
  CHECK(scattered[Verdict::fail] <= 10);
}

TEST_CASE("the intervals share the confidence") {
  const Report report = judge_training(Synthetic{.scatter = 0}.make());
  const TrainingDifference loss = report.model.value().training.value().differences.at(0);
  CHECK(loss.high == Approx(student_quantile(0.05 / 6, 9) * loss.noise / std::sqrt(10.0)));
}

TEST_CASE("a run that diverged is never within noise") {
  TrainingExperiment experiment = Synthetic{.scatter = 0}.make();
  REQUIRE(overall_verdict(judge_training(experiment)) == Verdict::pass);
  SECTION("the implementation's alone fails") {
    experiment.runs[2].gradient_norm[0] = NAN;
    const Report report = judge_training(experiment);
    CHECK(overall_verdict(report) == Verdict::fail);
    CHECK(report.results[0].reason.starts_with("Diverged. It reached NaN or infinity in 1 of 10 runs"));
  }
  SECTION("the control's leaves it open") {
    experiment.runs[1].metric = INFINITY;
    CHECK(overall_verdict(judge_training(experiment)) == Verdict::inconclusive);
  }
  SECTION("everyone's leaves it open") {
    for (TrainingRun& run : experiment.runs) run.loss[0] = NAN;
    CHECK(overall_verdict(judge_training(experiment)) == Verdict::inconclusive);
  }
}

TEST_CASE("seeds that repeat one run count once") {
  TrainingExperiment experiment = Synthetic{.scatter = 0}.make();
  for (TrainingRun& run : experiment.runs) run.loss = run.gradient_norm = {1};
  const Report report = judge_training(experiment);
  CHECK(overall_verdict(report) == Verdict::inconclusive);
  CHECK(report.results[0].reason.ends_with("there is 1. Give more batches, or a function that makes the model."));
}

TEST_CASE("runs that cannot be paired are refused, and a baseline that stopped gives no answer") {
  TrainingExperiment experiment = Synthetic{}.make();
  experiment.runs.pop_back();
  CHECK_THROWS_AS(judge_training(experiment), InputError);
  experiment.implementations[0].reason = "no backward pass";
  const Report report = judge_training(experiment);
  CHECK(overall_verdict(report) == Verdict::inconclusive);
  CHECK(report.findings.at(0).answer == "Cannot tell: base could not finish its runs.");
}

}  // namespace
}  // namespace attnparity
