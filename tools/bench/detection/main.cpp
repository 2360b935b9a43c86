// bench_detection FIRST COUNT runs honest and faulty backends on COUNT of the sweep's cases from number FIRST on, and
// on the cases that the catalogue names for each variant of the forward pass. It prints one line of JSON a run.

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "backends/faulty/faulty_backends.hpp"
#include "framework/judge/trial.hpp"
#include "framework/record/names.hpp"
#include "reference/reference.hpp"
#include "scenarios/scenario.hpp"
#include "tests/sweep/cases.hpp"
#include "tools/bench/detection/rules.hpp"
#include "tools/wiring/backends.hpp"

namespace attnparity::bench {
namespace {

using Backends = std::vector<std::unique_ptr<Backend>>;

/// Seeds for each case that the catalogue names. Its own tests use seed 0.
constexpr Index named_seeds = 3;

class Case {
 public:
  Case(std::string origin, std::string scenario, std::vector<std::string> overrides)
      : origin_(std::move(origin)),
        scenario_(std::move(scenario)),
        overrides_(std::move(overrides)),
        problem_(make_problem(parse_scenario(scenario_, overrides_))),
        oracle_(make_oracle(problem_)),
        twin_(make_honest_twin()->run(problem_)),
        yardstick_(oracle_->exact().out, make_kernel_backend("eager")->run(problem_).out, twin_.out) {}

  void run_honest(Backend& backend) {
    const Attempt made = attempt(backend, problem_);
    if (made.verdict == Verdict::unsupported) return;
    if (!made.outputs) throw std::runtime_error(fmt::format("{}: {}", backend.name(), made.reason));
    print(backend, made);
  }

  /// A fault that changes no bit of the output or the LSE is not printed.
  void run_faulty(Backend& backend) {
    const Outputs outputs = backend.run(problem_);
    if (!bit_identical(outputs.out, twin_.out) || !bit_identical(*outputs.lse, *twin_.lse)) print(backend, {outputs});
  }

 private:
  void print(const Backend& backend, const Attempt& made) {
    const std::vector<Result> results = judge_attempt(made, backend, *oracle_, {});
    const nlohmann::json line{
        {"origin", origin_},
        {"scenario", scenario_},
        {"overrides", overrides_},
        {"backend", backend.name()},
        {"profile", backend.profile().name},
        {"out", verdict_name(results.front().verdict)},
        {"any_failed", has_failure(results)},
        {"budget_used", finite(results.front().stats.budget_used)},
        {"error_ratio", finite(yardstick_.error_ratio(made.outputs->out))},
        {"peers_pass", yardstick_.peers_pass(made.outputs->out)},
    };
    fmt::print("{}\n", line.dump());
  }

  /// JSON has no infinity.
  static double finite(double x) { return std::min(x, std::numeric_limits<double>::max()); }

  std::string origin_;
  std::string scenario_;
  std::vector<std::string> overrides_;
  Problem problem_;
  std::unique_ptr<Oracle> oracle_;
  Outputs twin_;
  Yardstick yardstick_;
};

std::unique_ptr<Backend> make_variant(const Fault& fault, const FaultVariant& variant) {
  return make_faulty_backend(fault.id + "/" + variant.name);
}

void run_drawn_cases(const Backends& honest, Index first, Index count) {
  for (Index number = first; number < first + count; ++number) {
    const testing::SweepCase chosen = testing::sweep_case(number);
    Case drawn(chosen.ordinary ? "ordinary" : "hard", chosen.scenario, {});
    for (const auto& backend : honest) drawn.run_honest(*backend);
    for (const Fault& fault : fault_catalogue()) {
      for (const FaultVariant& variant : fault.variants) {
        if (!variant.backward_only) drawn.run_faulty(*make_variant(fault, variant));
      }
    }
  }
}

void run_named_cases(const Backends& honest, const Fault& fault, const FaultVariant& variant) {
  for (Index seed = 1; seed <= named_seeds; ++seed) {
    std::vector<std::string> overrides = variant.shows_on[seed % variant.shows_on.size()];
    overrides.push_back(fmt::format("seed={}", seed));
    Case named("named", "{}", overrides);
    for (const auto& backend : honest) named.run_honest(*backend);
    named.run_faulty(*make_variant(fault, variant));
  }
}

}  // namespace
}  // namespace attnparity::bench

int main(int argc, char** argv) try {
  using namespace attnparity;
  if (argc != 3) throw std::runtime_error("usage: bench_detection FIRST COUNT");
  auto honest = make_backends({"flash", "flex", "math", "eager", "torch-math", "torch-flash"});
  honest.push_back(make_honest_twin());
  bench::run_drawn_cases(honest, std::stoll(argv[1]), std::stoll(argv[2]));
  for (const Fault& fault : fault_catalogue()) {
    for (const FaultVariant& variant : fault.variants) {
      if (!variant.backward_only) bench::run_named_cases(honest, fault, variant);
    }
  }
  return 0;
} catch (const std::exception& error) {
  fmt::print(stderr, "bench_detection: {}\n", error.what());
  return 2;
}
