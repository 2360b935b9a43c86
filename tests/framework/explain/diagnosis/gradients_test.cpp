#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <cmath>

#include "backends/faulty/faulty_backends.hpp"
#include "framework/explain/diagnosis/diagnosis.hpp"
#include "framework/judge/trial.hpp"
#include "reference/reference.hpp"
#include "scenarios/scenario.hpp"
#include "tests/support/tensors.hpp"

namespace attnparity::testing {
namespace {

using Catch::Matchers::ContainsSubstring;
using Settings = std::vector<std::string>;

Problem small_problem(const Settings& settings) {
  return make_problem(parse_scenario(R"({"gradients": true, "heads": 2, "seq_len": 90, "head_dim": 32})", settings));
}

Outputs outputs_of(const std::unique_ptr<Backend>& backend, const Problem& problem) {
  return attempt(*backend, problem).outputs.value();
}

Result first_failed_gradient(const Problem& problem, const Outputs& outputs) {
  const auto oracle = make_oracle(problem);
  std::vector<Result> results = judge_outputs(*oracle, {}, outputs);
  diagnose(*oracle, make_oracle, {}, outputs, results);
  std::erase_if(results,
                [](const Result& result) { return result.verdict != Verdict::fail || !result.tensor.is_gradient(); });
  return results.at(0);
}

TEST_CASE("each fault of the backward pass is named, and no other") {
  for (const Fault& fault : fault_catalogue()) {
    for (const FaultVariant& variant : fault.variants) {
      if (!variant.backward_only) continue;
      CAPTURE(fault.id, variant.name);
      const Problem problem = small_problem(variant.shows_on[0]);
      std::vector<std::string> ids;
      const Outputs outputs = outputs_of(make_faulty_backend(fault.id + "/" + variant.name), problem);
      for (const Cause& cause : first_failed_gradient(problem, outputs).causes) ids.push_back(cause.id);
      CHECK(ids == std::vector{fault.id});
    }
  }
}

TEST_CASE("the scale of a backward pass is fitted, whatever its value") {
  const std::string dtype = GENERATE("dtype=bf16", "dtype=fp32");
  const Problem problem = small_problem({dtype, "mask=causal"});
  Outputs outputs = make_honest_twin()->run(problem);
  outputs.gradients = make_honest_twin()->backward(small_problem({dtype, "mask=causal", "scale=0.2345"}), outputs);
  CHECK_THAT(first_failed_gradient(problem, outputs).causes.at(0).text, ContainsSubstring("a scale of 0.234"));
}

TEST_CASE("a gradient that no known fault explains is located") {
  const Problem problem = small_problem({});
  const Outputs outputs = outputs_of(make_honest_twin(), problem);
  multiply_in_place(outputs.gradients.dk.value().sliced(1, 1, 2).sliced(2, 64, 90), GENERATE(1.5, 0.0, NAN));
  const Result result = first_failed_gradient(problem, outputs);
  CHECK(result.causes.empty());
  CHECK(result.has(RemarkTag::unexplained));
  CHECK_THAT(result.remarks.at(1).text, ContainsSubstring("head 1; rows 64-89"));
}

TEST_CASE("a fault that leaves more than noise is not named") {
  const Problem problem = small_problem({"mask=causal"});
  const Outputs outputs = outputs_of(make_faulty_backend(GENERATE("backward-mask", "backward-delta")), problem);
  multiply_in_place(outputs.gradients.dv.value(), 1.03);
  CHECK(first_failed_gradient(problem, outputs).causes.empty());
}

TEST_CASE("one gradient alone can be diagnosed") {
  const Problem problem = small_problem({});
  Outputs outputs = outputs_of(make_faulty_backend("backward-delta"), problem);
  outputs.gradients = {.dk = outputs.gradients.dk};
  CHECK(first_failed_gradient(problem, outputs).causes.at(0).id == "backward-delta");
}

TEST_CASE("the backward pass is not blamed for a wrong forward pass") {
  const Problem problem = small_problem({"mask=causal"});
  const Result result = first_failed_gradient(problem, outputs_of(make_faulty_backend("mask-ignored"), problem));
  CHECK(result.causes.empty());
  CHECK(result.has(RemarkTag::output_first));
}

}  // namespace
}  // namespace attnparity::testing
