// A diagnosis that fails keeps the verdict, and one that is interrupted stops.

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <thread>

#include "backends/faulty/faulty_backends.hpp"
#include "framework/base/core/error.hpp"
#include "framework/base/core/interruption.hpp"
#include "framework/base/core/parallel.hpp"
#include "framework/explain/diagnosis/diagnosis.hpp"
#include "framework/explain/diagnosis/row_call.hpp"
#include "framework/explain/investigate.hpp"
#include "reference/reference.hpp"
#include "tests/support/explained.hpp"
#include "tests/support/tensors.hpp"

namespace attnparity::testing {
namespace {

using Action = std::function<void()>;
using Remarks = std::vector<Remark>;

const std::string kept = ". The verdict does not depend on it.";

Problem small_problem() { return normal_problem(DType::bf16, {1, 2, 2, 40, 40, 16, 16}, 1, {}, {.scale = 0.5}); }

OracleFactory oracles_after(const Action& action) {
  return [action](const Problem& problem) {
    action();
    return make_oracle(problem);
  };
}

/// Has a wrong scale, and does `action` before each call but the first.
FunctionBackend troubled(const Action& action = [] {}) {
  return FunctionBackend([action, calls = 0](const Problem& problem) mutable {
    if (calls++ > 0) action();
    return make_faulty_backend("wrong-scale/default")->run(problem).out;
  });
}

/// An oracle that has no memory left.
class Exhausted final : public Oracle {
 public:
  const Problem& problem() const override { return problem_; }
  std::unique_ptr<Oracle> of(const Problem&) const override { throw std::bad_alloc(); }
  std::unique_ptr<Oracle> on_queries(std::vector<Index>) const override { throw std::bad_alloc(); }
  Tensor exact_parameter_gradient(const std::string&, const Dims&) override { throw std::bad_alloc(); }
  Budgets parameter_budgets(const BudgetSpec&, const Tensor&, const std::string&, const Dims&) override {
    throw std::bad_alloc();
  }
  const Outputs& exact() override { throw std::bad_alloc(); }
  Tensor without_scores() override { throw std::bad_alloc(); }
  const Expectation& expectation(const BudgetSpec&) override { throw std::bad_alloc(); }
  std::vector<RefinedRow> refine(const BudgetSpec&, std::span<const Index>) override { throw std::bad_alloc(); }
  std::vector<std::vector<double>> replayed(std::span<const Replay>, std::span<const Index>) override {
    throw std::bad_alloc();
  }
  const Gradients& exact_gradients() override { throw std::bad_alloc(); }
  std::array<Budgets, 3> gradient_budgets(const BudgetSpec&, const Tensor&) override { throw std::bad_alloc(); }

 private:
  Problem problem_ = small_problem();
};

Result diagnosed(const OracleFactory& factory) {
  FunctionBackend backend = troubled();
  const auto oracle = make_oracle(small_problem());
  Trial trial = run_trial(backend, *oracle, {});
  diagnose_trial(backend, *oracle, factory, trial);
  return trial.results.at(0);
}

Result investigated_with(const Action& action) {
  FunctionBackend backend = troubled(action);
  return investigated(backend, small_problem()).result;
}

/// Runs `work`, which is given a function that asks for a stop and returns once that is known.
void with_stop(const std::function<void(const Action&)>& work) {
  bool asked = false;
  const Action stop = [&] {
    asked = true;
    const auto wait = [] {
      for (;; std::this_thread::yield()) throw_if_interrupted();
    };
    CHECK_THROWS_AS(wait(), Interrupted);
  };
  run_interruptibly([&] { work(stop); }, [&] { return asked; });
}

TEST_CASE("a diagnosis that throws leaves the failure as judged, and says why") {
  const auto on_a_pool_thread = [] { parallel_for(64, [](Index) { throw std::bad_alloc(); }); };
  const auto [action, why] = GENERATE_COPY(table<Action, std::string>({
      {[] { throw std::bad_alloc(); }, "out of memory"},
      {on_a_pool_thread, "out of memory"},
      {[] { throw InputError("too large"); }, "too large"},
      {[] { throw std::out_of_range("a bug"); }, "a bug"},
  }));
  const Result whole = diagnosed(make_oracle);
  REQUIRE(whole.causes.at(0).id == "wrong-scale");
  const Result result = diagnosed(oracles_after(action));
  CHECK(result.verdict == Verdict::fail);
  CHECK(result.stats.budget_used == whole.stats.budget_used);
  CHECK(result.causes.empty());
  CHECK(result.remarks == Remarks{{RemarkTag::cut_short, "No cause could be sought: " + why + kept}});
}

TEST_CASE("a pass stays one if its blind spots cannot be found") {
  const Outputs outputs = make_reference_backend()->run(small_problem());
  std::vector<Result> results = judge_outputs(*make_oracle(small_problem()), {}, outputs);
  Exhausted oracle;
  diagnose(oracle, make_oracle, {}, outputs, results);
  CHECK(results.at(0).verdict == Verdict::pass);
  CHECK(results.at(0).remarks ==
        Remarks{{RemarkTag::cut_short, "What these inputs leave untested is not known: out of memory" + kept}});
}

TEST_CASE("probes or a shrinking that throw keep the verdict and the cause") {
  const Result probed = investigated_with([] { throw std::runtime_error("no room"); });
  CHECK(probed.verdict == Verdict::fail);
  CHECK(probed.causes.at(0).id == "wrong-scale");
  CHECK(probed.remarks.back().text == "No cause could be sought with probes: no room" + kept);

  Index calls = 0;
  investigated_with([&] { ++calls; });
  const Result shrunk = investigated_with([&] {
    if (--calls == 0) throw std::length_error("no room");
  });
  CHECK(shrunk.causes.at(0).id == "wrong-scale");
  CHECK(shrunk.remarks.back().text == "No smaller case could be sought: no room" + kept);
}

TEST_CASE("what interrupts a backend during its probes reaches the caller as it is") {
  struct KeyboardInterrupt : std::exception {};  // Like nanobind's python_error.
  CHECK_THROWS_AS(investigated_with([] { throw KeyboardInterrupt(); }), KeyboardInterrupt);
  CHECK_THROWS_AS(investigated_with([] { throw Interrupted(); }), Interrupted);
}

TEST_CASE("a stop in the middle of a diagnosis or of probes throws Interrupted") {
  with_stop([](const Action& stop) { CHECK_THROWS_AS(diagnosed(oracles_after(stop)), Interrupted); });
  with_stop([](const Action& stop) { CHECK_THROWS_AS(investigated_with(stop), Interrupted); });
}

TEST_CASE("the loops that long work is made of look for a stop") {
  const Problem problem = small_problem();
  const Outputs outputs = make_reference_backend()->run(problem);
  CallReader reader(problem, outputs);
  const RowCall row = reader.read({});
  with_stop([&](const Action& stop) {
    std::vector<double> values(16);
    TileBits bits;
    stop();
    CHECK_THROWS_AS(Prediction().compute(row), Interrupted);
    CHECK_THROWS_AS(problem.q().read({0, 0, 0}, values), Interrupted);
    CHECK_THROWS_AS(problem.q().to(DType::fp32), Interrupted);
    CHECK_THROWS_AS(problem.mask().tile(0, 0, 0, 0, bits), Interrupted);
  });
  CHECK_NOTHROW(throw_if_interrupted());
}

}  // namespace
}  // namespace attnparity::testing
