#include <fmt/format.h>

#include <catch2/catch_test_macros.hpp>
#include <cstdio>
#include <cstdlib>
#include <map>

#include "backends/cuda/kernel_backends.hpp"
#include "backends/cuda/target.hpp"
#include "backends/faulty/faulty_backends.hpp"
#include "backends/plugin/plugin_backends.hpp"
#include "framework/judge/trial.hpp"
#include "reference/reference.hpp"
#include "scenarios/scenario.hpp"
#include "tests/support/emulated_kernel.hpp"
#include "tests/support/tensors.hpp"
#include "tests/sweep/cases.hpp"
#include "tests/sweep/serving_kernel.hpp"

namespace attnparity::testing {
namespace {

std::vector<std::unique_ptr<Backend>> honest_backends(bool with_backward) {
  std::vector<std::unique_ptr<Backend>> backends;
  backends.push_back(make_reference_backend());
  for (const char* name : {"flash", "flex", "math", "eager"}) backends.push_back(make_kernel_backend(name));
  backends.push_back(make_kernel_backend("flash", {.device = DeviceChoice::host_sm80}));
  for (const char* name : {"torch-math", "torch-flash"}) backends.push_back(make_torch_backend(name));
  if (find_gpu().target) {
    for (const char* name : {"torch-efficient", "torch-cudnn"}) backends.push_back(make_torch_backend(name));
  }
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

/// Of the results of one call: a failure if there is one, else anything that is not a pass.
Verdict worst_verdict(const std::vector<Result>& results) {
  for (const Verdict verdict : {Verdict::crashed, Verdict::fail, Verdict::inconclusive, Verdict::unsupported}) {
    if (std::ranges::count(results, verdict, &Result::verdict) > 0) return verdict;
  }
  return Verdict::pass;
}

/// Prints the count of each verdict. A failure prints its scenario.
void sweep(const std::vector<std::unique_ptr<Backend>>& backends, SweepCase (*case_of)(Index), Index count,
           bool gradients) {
  const Index first = from_environment("ATTNPARITY_SWEEP_FIRST", 0);
  std::map<std::string, std::map<Verdict, Index>> verdicts;
  for (Index number = first; number < first + count; ++number) {
    const SweepCase chosen = case_of(number);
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
      ++verdicts[label][worst_verdict(results)];
      for (const Result& result : results) {
        // Gradients can cancel to less than their honest error on ordinary inputs, as they do behind a sink.
        const bool may_be_inconclusive = !chosen.ordinary || result.tensor.is_gradient();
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
    CHECK(counts[Verdict::inconclusive] <= 1 + count / 10);
  }
}

// `./dev sweep` runs many more cases of both.
TEST_CASE("no honest backend fails, and no ordinary case is inconclusive") {
  sweep(honest_backends(false), sweep_case, from_environment("ATTNPARITY_SWEEP_CASES", 90), false);
}

TEST_CASE("no honest backward pass fails") {
  sweep(honest_backends(true), sweep_case,
        from_environment("ATTNPARITY_SWEEP_GRADIENT_CASES", from_environment("ATTNPARITY_SWEEP_CASES", 90) / 3), true);
}

TEST_CASE("no honest serving kernel fails") {
  std::vector<std::unique_ptr<Backend>> backends;
  for (const ServingDesign& design : honest_serving_designs()) backends.push_back(make_serving_kernel(design));
  sweep(backends, serving_case, from_environment("ATTNPARITY_SWEEP_CASES", 90), false);
}

TEST_CASE("with an fp8 cache and a 16-bit Q, a descale that is 2% off fails") {
  Index tried = 0;
  for (Index number = 0; number < from_environment("ATTNPARITY_SWEEP_CASES", 90); ++number) {
    const SweepCase chosen = serving_case(number);
    const Scenario scenario = parse_scenario(chosen.scenario);
    const StoragePlan& plan = scenario.storage;
    if (!plan.cache_dtype || plan.quantises_q || scenario.inputs.generator != Generator::normal) continue;
    const auto oracle = make_oracle(make_problem(scenario));
    for (const auto error : {&ServingDesign::k_descale_error, &ServingDesign::v_descale_error}) {
      ServingDesign design = honest_serving_designs()[number % 5];
      design.*error = number % 2 == 0 ? 0.02 : -0.02;
      const Outputs out_alone{make_serving_kernel(design)->run(oracle->problem()).out};
      // Rows of one key show nothing of K.
      if (bit_identical(out_alone.out,
                        make_serving_kernel(honest_serving_designs()[number % 5])->run(oracle->problem()).out))
        continue;
      INFO(design.name << (design.k_descale_error != 0 ? ", K: " : ", V: ") << chosen.scenario);
      CHECK(judge_outputs(*oracle, {}, out_alone)[0].verdict == Verdict::fail);
      ++tried;
    }
  }
  fmt::print("{} wrong descales\n", tried);
  CHECK(tried > 0);
}

TEST_CASE("a budget is not blind for a head that underflows, or for one element that fits by luck") {
  for (const Index number : {352, 1754}) {
    const auto oracle = make_oracle(make_problem(parse_scenario(sweep_case(number).scenario)));
    CHECK(worst_verdict(run_trial(*make_kernel_backend("eager"), *oracle, {}).results) == Verdict::pass);
  }
}

TEST_CASE("an approximate tanh errs alike for equal keys that a bias tells apart") {
  const auto oracle = make_oracle(make_problem(parse_scenario(sweep_case(5945).scenario)));
  const auto kernel = make_emulated_kernel({.coarse_tanh = true});
  CHECK(worst_verdict(run_trial(*kernel, *oracle, {}).results) == Verdict::pass);
}

TEST_CASE("a 16-bit partial rounds back to itself behind a small sink") {
  const auto oracle = make_oracle(make_problem(parse_scenario(sweep_case(7609).scenario)));
  const auto kernel =
      make_emulated_kernel({.profile = named_profile("fused+rounded-partials"), .splits = 3, .round_partials = true});
  CHECK(worst_verdict(run_trial(*kernel, *oracle, {}).results) == Verdict::pass);
}

TEST_CASE("a sink whose weight is subnormal in fp64 leaves the budget finite") {
  const auto oracle = make_oracle(make_problem(parse_scenario(sweep_case(19454).scenario)));
  CHECK(worst_verdict(run_trial(*make_kernel_backend("eager"), *oracle, {}).results) == Verdict::pass);
}

TEST_CASE("a correctly rounded dV passes where a constant dO makes all its channels round alike") {
  const Problem forward = make_problem(parse_scenario(R"({"seed": 271, "batch": 2, "kv_heads": 1, "heads": 2,
    "seq_len": 65, "head_dim": 128, "mask": {"preset": "padding", "side": "left", "causal": true}, "softcap": 50,
    "alibi": true, "inputs": "near-flat"})"));
  const auto oracle = make_oracle(with_dout(forward, 1));
  CHECK(worst_verdict(run_trial(*make_reference_backend(), *oracle, {}).results) == Verdict::pass);
}

}  // namespace
}  // namespace attnparity::testing
