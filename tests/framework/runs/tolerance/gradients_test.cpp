#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>

#include "backends/faulty/faulty_backends.hpp"
#include "framework/judge/trial.hpp"
#include "framework/runs/tolerance/derive.hpp"
#include "reference/reference.hpp"
#include "scenarios/scenario.hpp"

namespace attnparity {
namespace {

TEST_CASE("the gradients' tolerances from one seed hold on others, and stop a dQ that is 5% too large") {
  const std::string setting = GENERATE("mask=causal", "dtype=fp16", "dtype=fp32", "inputs=peaked", "kv_heads=1",
                                       "inputs.values=offset", "q_len=2");
  CAPTURE(setting);
  const auto draw = [&](int seed) {
    return make_problem(parse_scenario(R"({"gradients": true, "heads": 2, "seq_len": 48, "head_dim": 16})",
                                       {setting, "seed=" + std::to_string(seed)}));
  };
  const DType dtype = draw(0).dtype();
  const auto tolerances = derive_gradient_tolerances(*make_oracle(draw(0)), {Profile{}, dtype}, {std::nullopt, dtype});
  for (int seed = 1; seed <= 20; ++seed) {
    const auto oracle = make_oracle(draw(seed));
    const Gradients got = attempt(*make_honest_twin(), oracle->problem()).outputs.value().gradients;
    for (const auto& [which, role, tensor, input] : gradient_tensors) {
      CAPTURE(seed, role);
      const Closeness closeness = tolerances[static_cast<std::size_t>(which)].value();
      CHECK(
          measure_mismatch((got.*tensor).value(), (oracle->exact_gradients().*tensor).value(), closeness).mismatches ==
          0);
    }
  }
  if (setting == "inputs.values=offset") return;  // There the rounding of O alone moves dQ by more.
  const Tensor exact = make_oracle(draw(0))->exact_gradients().dq.value();
  std::vector<double> values = exact.values();
  for (double& x : values) x *= 1.05;
  CHECK(measure_mismatch(Tensor::from_values(dtype, exact.shape(), values), exact, tolerances[0].value()).mismatches >
        0);
}

}  // namespace
}  // namespace attnparity
