#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>

#include "framework/judge/judge.hpp"
#include "reference/reference.hpp"
#include "scenarios/scenario.hpp"
#include "tests/support/emulated_kernel.hpp"

namespace attnparity::testing {
namespace {

Problem problem_of(const std::vector<std::string>& settings) {
  return make_problem(parse_scenario(R"({"heads": 2, "seq_len": 300, "seed": 5})", settings));
}

std::vector<Result> judged(const Problem& problem, const Emulation& emulation) {
  return judge_outputs(*make_oracle(problem), emulation.profile, make_emulated_kernel(emulation)->run(problem));
}

double share_of_test(const Result& result, const std::string& name) {
  const auto test = std::ranges::find(result.tests, name, &TestOutcome::name);
  REQUIRE(test != result.tests.end());
  return test->budget_used;
}

TEST_CASE("faults that only raise the error a few times fail") {
  const std::string dtype = GENERATE("dtype=bf16", "dtype=fp16");
  const Emulation faulty =
      GENERATE(Emulation{.name = "scale 0.4% off", .scale_factor = 1.004},
               Emulation{.name = "rounded scores", .round_scores = true},
               Emulation{.name = "truncated P", .truncate_weights = true},
               Emulation{.name = "truncated output", .truncate_output = true},
               Emulation{.name = "16-bit sum", .round_sum = true},
               Emulation{.name = "16-bit accumulator", .tile_keys = 16, .round_accumulator = true});
  const Problem problem = problem_of({dtype});
  CAPTURE(dtype, faulty.name);
  const Result honest = judged(problem, {})[0];
  const Result result = judged(problem, faulty)[0];
  CHECK(honest.verdict == Verdict::pass);
  CHECK(result.verdict == Verdict::fail);
  CHECK(result.stats.budget_used > 1);
}

TEST_CASE("the pooled tests find what no element shows") {
  const auto [test, faulty] = GENERATE(std::pair("gain", Emulation{.truncate_weights = true}),
                                       std::pair("gain-energy", Emulation{.tile_keys = 150, .round_sum = true}));
  const Result result = judged(problem_of({}), faulty)[0];
  CAPTURE(test, result.reason);
  CHECK(share_of_test(result, "element") <= 1);
  CHECK(share_of_test(result, test) > 1);
}

TEST_CASE("rounded scores are found by their direction where they are too small to raise the error") {
  const Result result = judged(problem_of({"scale=0.06"}), {.round_scores = true})[0];
  CHECK(share_of_test(result, "energy") <= 1);
  CHECK(share_of_test(result, "rounded-scores") > 1);
}

TEST_CASE("the pooled tests find as much in a long head, and in one that is mostly padding") {
  const std::string mask = GENERATE("mask=causal", "mask=q_idx >= 600");
  const Problem problem = problem_of({"heads=1", "seq_len=800", "scale=0.06", mask});
  CAPTURE(mask);
  CHECK(judged(problem, {})[0].verdict == Verdict::pass);
  CHECK(share_of_test(judged(problem, {.round_scores = true})[0], "rounded-scores") > 1);
  CHECK(share_of_test(judged(problem, {.truncate_weights = true})[0], "gain") > 1);
}

TEST_CASE("a rounding passes under the profile that declares it, and under no stricter one") {
  const auto [settings, declared, stricter] = GENERATE(table<std::vector<std::string>, Emulation, std::string>({
      {{}, {}, "exact"},
      {{"inputs=peaked"}, {.profile = named_profile("prescaled"), .prescale_q = true}, "fused"},
      {{"dtype=fp32"}, {.profile = named_profile("fused+tf32"), .tf32 = true}, "fused"},
      {{"inputs.values=offset"},
       {.profile = named_profile("fused+rounded-partials"), .splits = 3, .round_partials = true},
       "fused"},
  }));
  const Problem problem = problem_of(settings);
  Emulation undeclared = declared;
  undeclared.profile = named_profile(stricter);
  CAPTURE(settings);
  CHECK(judged(problem, declared)[0].verdict == Verdict::pass);
  CHECK(judged(problem, undeclared)[0].verdict == Verdict::fail);
}

TEST_CASE("widening the budget for equal weights does not hide a fault") {
  const Problem problem = problem_of({"inputs=repeated", "mask=causal"});
  CHECK(judged(problem, {})[0].verdict == Verdict::pass);
  CHECK(judged(problem, {.scale_factor = 1.01})[0].verdict == Verdict::fail);
}

TEST_CASE("an LSE fails on its own: in base 2, or without the sink") {
  const Problem problem = problem_of({"sinks=3"});
  const auto oracle = make_oracle(problem);
  Outputs outputs = make_emulated_kernel({})->run(problem);
  CHECK(judge_outputs(*oracle, {}, outputs)[1].verdict == Verdict::pass);

  SECTION("base 2") {
    std::vector<double> lse = outputs.lse->values();
    for (double& x : lse) x /= std::log(2.0);
    outputs.lse = Tensor::from_values(DType::fp32, outputs.lse->shape(), lse);
  }
  SECTION("no sink") { outputs.lse = make_emulated_kernel({})->run(problem_of({})).lse; }
  const std::vector<Result> results = judge_outputs(*oracle, {}, outputs);
  CHECK(results[0].verdict == Verdict::pass);
  CHECK(results[1].tensor == Role::lse);
  CHECK(results[1].verdict == Verdict::fail);
}

}  // namespace
}  // namespace attnparity::testing
