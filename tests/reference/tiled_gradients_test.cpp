#include <hwy/targets.h>

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>

#include "framework/base/core/parallel.hpp"
#include "framework/judge/judge.hpp"
#include "framework/judge/mismatch.hpp"
#include "reference/reference.hpp"
#include "scenarios/scenario.hpp"
#include "tests/support/tensors.hpp"

namespace attnparity::testing {
namespace {

constexpr std::array all_gradients{&Gradients::dq, &Gradients::dk, &Gradients::dv};

Problem with_seeded_dout(const std::string& json) {
  const Problem problem = make_problem(parse_scenario(json));
  return problem.with_dout(normal_tensor(problem.dtype(), problem.shape().out_dims(), 9));
}

TEST_CASE("the tiled gradients agree with the plain ones on every instruction set") {
  const std::string json =
      GENERATE(R"({"heads": 2, "seq_len": 300, "mask": "causal"})",
               R"({"batch": 2, "heads": 6, "kv_heads": 2, "q_len": 70, "kv_len": 259, "head_dim": 19, "value_dim": 41,
          "dtype": "fp16", "mask": "documents", "layout": "sbhd", "view": "sliced"})",
               R"({"heads": 3, "q_len": 150, "kv_len": 70, "dtype": "fp32", "mask": "causal", "sinks": 2})",
               R"({"heads": 3, "q_len": 90, "kv_len": 140, "softcap": 3, "alibi": true, "bias": 1, "scale": -0.2})",
               R"({"heads": 1, "seq_len": 600, "head_dim": 16, "mask": {"preset": "sliding-window", "window": 9}})",
               R"({"batch": 2, "heads": 2, "seq_len": 130, "mask": "padding", "inputs": {"junk": 1e30}})");
  CAPTURE(json);
  const Problem problem = with_seeded_dout(json);
  const Gradients plain = plain_gradients(problem);
  Outputs rounded{plain_attention(problem).out.to(problem.dtype())};
  for (const auto gradient : all_gradients) rounded.gradients.*gradient = (plain.*gradient)->to(problem.dtype());
  for (const std::int64_t target : hwy::SupportedAndGeneratedTargets()) {
    hwy::SetSupportedTargetsForTest(target | HWY_STATIC_TARGET);
    const auto oracle = make_oracle(problem);
    for (const auto gradient : all_gradients) {
      CHECK(measure_mismatch(*(oracle->exact_gradients().*gradient), *(plain.*gradient)).rel_l2 < 1e-12);
    }
    for (const Result& result : judge_outputs(*oracle, {}, rounded)) CHECK(result.verdict == Verdict::pass);
  }
  hwy::SetSupportedTargetsForTest(0);
}

TEST_CASE("the gradients have the same bits on any thread count") {
  const Problem problem = with_seeded_dout(R"({"heads": 8, "kv_heads": 4, "seq_len": 333, "mask": "documents"})");
  set_thread_count(1);
  const Gradients single = make_oracle(problem)->exact_gradients();
  for (const int threads : {2, 7}) {
    set_thread_count(threads);
    const Gradients several = make_oracle(problem)->exact_gradients();
    for (const auto gradient : all_gradients) CHECK(bit_identical(*(several.*gradient), *(single.*gradient)));
  }
  set_thread_count(0);
}

}  // namespace
}  // namespace attnparity::testing
