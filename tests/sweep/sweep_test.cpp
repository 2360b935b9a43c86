#include <fmt/format.h>

#include <catch2/catch_test_macros.hpp>
#include <cstdio>
#include <cstdlib>
#include <map>

#include "backends/cuda/kernel_backends.hpp"
#include "backends/faulty/faulty_backends.hpp"
#include "backends/plugin/plugin_backends.hpp"
#include "framework/harness/trial.hpp"
#include "reference/reference.hpp"
#include "scenarios/scenario.hpp"
#include "tests/support/emulated_kernel.hpp"
#include "tests/support/tensors.hpp"
#include "tests/sweep/cases.hpp"

namespace attnparity::testing {
namespace {

std::vector<std::unique_ptr<Backend>> honest_backends(bool with_backward) {
  std::vector<std::unique_ptr<Backend>> backends;
  backends.push_back(make_reference_backend());
  for (const char* name : {"flash", "flex", "math", "eager"}) backends.push_back(make_kernel_backend(name));
  backends.push_back(
      make_kernel_backend("flash", {.device = DeviceChoice::host, .host_architecture = Architecture::sm80}));
  for (const char* name : {"torch-math", "torch-flash"}) backends.push_back(make_torch_backend(name));
  if (with_backward) return backends;
  backends.push_back(make_honest_twin());
  for (const Emulation& emulation : honest_emulations()) backends.push_back(make_emulated_kernel(emulation));
  return backends;
}

Index from_environment(const char* name, Index otherwise) {
  const char* value = std::getenv(name);
  return value != nullptr ? std::stoll(value) : otherwise;
}

/// Eager attention stores q.k in the input type, so in fp16 it really gives NaN beyond 65,504.
bool overflows(const Backend& backend, const Problem& problem, const Result& result) {
  return backend.name() == "eager" && problem.dtype() == DType::fp16 && result.stats.non_finite > 0;
}

/// Every fifth dO is constant, as out.sum() gives it, and every fifth so small that dS underflows in fp16.
Problem with_dout(const Problem& problem, Index number) {
  const bool constant = number % 5 == 1;
  const double deviation = constant ? 0 : number % 5 == 3 ? 0x1p-10 : 1;
  return problem.with_dout(
      normal_tensor(problem.dtype(), problem.shape().out_dims(), number, deviation, constant ? 1 : 0));
}

/// Counts the verdicts of the output, or of dQ. A failure prints its scenario.
void sweep(Index count, bool gradients) {
  const auto backends = honest_backends(gradients);
  const Index first = from_environment("ATTNPARITY_SWEEP_FIRST", 0);
  std::map<std::string, std::map<Verdict, Index>> verdicts;
  for (Index number = first; number < first + count; ++number) {
    const SweepCase chosen = sweep_case(number);
    const Problem forward = make_problem(parse_scenario(chosen.scenario));
    const Problem problem = gradients ? with_dout(forward, number) : forward;
    const auto oracle = make_oracle(problem);
    for (const auto& backend : backends) {
      const std::string label = backend->name() + " on " + backend->device();
      const std::vector<Result> results = run_trial(*backend, *oracle, {}).results;
      if (!chosen.ordinary && overflows(*backend, problem, results[0])) {
        ++verdicts[label][Verdict::unsupported];
        continue;
      }
      const auto dq = std::ranges::find(results, "dq", &Result::tensor);
      ++verdicts[label][(dq == results.end() ? results[0] : *dq).verdict];
      for (const Result& result : results) {
        // Eager's gradients are the exception: a score of 100 that may round either way moves its weight by half.
        const bool may_be_inconclusive = !chosen.ordinary || (backend->name() == "eager" && result.tensor[0] == 'd');
        if (result.verdict == Verdict::pass || result.verdict == Verdict::unsupported) continue;
        if (result.verdict == Verdict::inconclusive && may_be_inconclusive) continue;
        FAIL_CHECK(fmt::format("{}, {}: {}\n{}", label, result.tensor, result.reason, chosen.scenario));
      }
    }
  }
  fmt::print("{} cases\n{:32}{:>6}{:>6}{:>14}{:>13}\n", count, "backend", "pass", "fail", "inconclusive",
             "unsupported");
  for (auto& [label, counts] : verdicts) {
    fmt::print("{:32}{:6}{:6}{:14}{:13}\n", label, counts[Verdict::pass],
               counts[Verdict::fail] + counts[Verdict::crashed], counts[Verdict::inconclusive],
               counts[Verdict::unsupported]);
    if (!label.starts_with("torch")) CHECK(2 * counts[Verdict::pass] > count);
  }
}

// `./dev sweep` runs many more cases of both.
TEST_CASE("no honest backend fails, and no ordinary case is inconclusive") {
  sweep(from_environment("ATTNPARITY_SWEEP_CASES", 90), false);
}

TEST_CASE("no honest backward pass fails") { sweep(from_environment("ATTNPARITY_SWEEP_GRADIENT_CASES", 30), true); }

}  // namespace
}  // namespace attnparity::testing
