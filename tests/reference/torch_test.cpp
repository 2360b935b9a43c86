#include <catch2/catch_test_macros.hpp>

#include "backends/plugin/plugin_backends.hpp"
#include "framework/judge/mismatch.hpp"
#include "reference/reference.hpp"
#include "scenarios/scenario.hpp"

namespace attnparity {
namespace {

TEST_CASE("the tiled reference agrees with PyTorch's fp64 attention") {
  const auto torch = make_torch_backend("torch-math");
  for (const char* json : {R"({"heads": 3, "seq_len": 517, "mask": "causal"})",
                           R"({"batch": 2, "heads": 6, "kv_heads": 2, "q_len": 70, "kv_len": 200, "head_dim": 80,
                               "value_dim": 24, "scale": 0.2, "mask": "mixed-modality"})",
                           R"({"heads": 2, "seq_len": 150, "inputs": "outliers", "bias": 2})"}) {
    CAPTURE(json);
    const Problem narrow = make_problem(parse_scenario(json));
    const Problem wide =
        narrow.with_inputs(narrow.q().to(DType::fp64), narrow.k().to(DType::fp64), narrow.v().to(DType::fp64));
    if (const auto reason = torch->unsupported(wide)) SKIP(*reason);
    const Mismatch mismatch = measure_mismatch(make_oracle(narrow)->exact().out, torch->run(wide).out, {1e-12, 1e-12});
    CHECK(mismatch.mismatches == 0);
    CHECK(mismatch.rel_l2 < 1e-12);
  }
}

}  // namespace
}  // namespace attnparity
