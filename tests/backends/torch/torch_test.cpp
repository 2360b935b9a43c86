#include <array>
#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "backends/plugin/plugin_backends.hpp"
#include "reference/reference.hpp"
#include "tests/backends/plugin/cases.hpp"
#include "tests/backends/says.hpp"

namespace attnparity::testing {
namespace {

using Catch::Matchers::ContainsSubstring;

std::unique_ptr<Backend> on_host(std::string_view name) {
  return make_torch_backend(name, {.device = DeviceChoice::host});
}

struct Bounds {
  DType dtype;
  double math;
  double flash;
  double lse;
};

// With u the unit roundoff of a 16-bit type: math rounds its output, u |o|; flash also rounds each weight, which adds
// u sum(p |v|), under 3 u for these values. The sums of 150 terms in fp32 and fp64 are given 256 of their own u.
constexpr std::array<Bounds, 4> bounds{{
    {DType::bf16, 0x1p-8, 4 * 0x1p-8, 2e-4},  // The exp of 16-bit inputs is good to about 1e-4.
    {DType::fp16, 0x1p-11, 4 * 0x1p-11, 2e-4},
    {DType::fp32, 0x1p-16, 0x1p-16, 0x1p-16},
    {DType::fp64, 0x1p-45, 0x1p-45, 0x1p-45},
}};

TEST_CASE("math and flash agree with the reference on every mask, term and layout") {
  const auto math = on_host("torch-math");
  const auto flash = on_host("torch-flash");
  for (const Bounds& bound : bounds) {
    for (const auto& [name, problem] : sdpa_cases(bound.dtype)) {
      CAPTURE(name, dtype_name(bound.dtype));
      const Outputs expected = plain_attention(problem);
      const Outputs fused = flash->run(problem);
      CHECK(worst_error(math->run(problem).out, expected.out) < bound.math);
      CHECK(worst_error(fused.out, expected.out) < bound.flash);
      CHECK(worst_error(fused.lse.value(), *expected.lse) < bound.lse);
    }
  }
}

TEST_CASE("the gradients of math and flash agree with the reference on every mask, term and layout") {
  const auto math = on_host("torch-math");
  const auto flash = on_host("torch-flash");
  for (const Bounds& bound : bounds) {
    for (const auto& [name, forward_only] : sdpa_cases(bound.dtype)) {
      CAPTURE(name, dtype_name(bound.dtype));
      const Problem problem = with_dout(forward_only);
      const Gradients expected = plain_gradients(problem);
      CHECK(worst_gradient_error(gradients_of(*math, problem), expected) < bound.math);
      CHECK(worst_gradient_error(gradients_of(*flash, problem), expected) < bound.flash);
    }
  }
}

TEST_CASE("each backward kernel is forced, and the comparison rejects a scale that is 2% off") {
  const auto math = on_host("torch-math");
  const auto flash = on_host("torch-flash");
  const Shape shape{1, 2, 2, 64, 64, 64, 64};
  const Problem problem = with_dout(normal_problem(DType::bf16, shape, 1));
  const Problem scaled = with_dout(normal_problem(DType::bf16, shape, 1, {}, {.scale = 1.02 / 8}));
  CHECK_FALSE(bit_identical(*gradients_of(*flash, problem).dq, *gradients_of(*math, problem).dq));
  CHECK(worst_gradient_error(gradients_of(*flash, scaled), plain_gradients(problem)) > bounds[0].flash);

  const Problem transposed =
      with_dout(problem.with_inputs(problem.q(), problem.k().permuted({0, 1, 3, 2}), problem.v()));
  CHECK_THROWS_AS(flash->backward(transposed, flash->run(problem)), Unsupported);
}

TEST_CASE("each kernel is forced, and never stands in for the other") {
  const auto math = on_host("torch-math");
  const auto flash = on_host("torch-flash");
  CHECK(math->profile().name == "exact");
  CHECK(flash->profile().name == "torch-cpu");
  CHECK(flash->device() == "cpu");

  const Problem problem = normal_problem(DType::bf16, {1, 2, 2, 64, 64, 64, 64}, 1);
  const Tensor first = math->run(problem).out;
  CHECK_FALSE(bit_identical(flash->run(problem).out, first));
  CHECK(bit_identical(math->run(problem).out, first));

  // Left to itself, SDPA would hand both of these to math.
  const Problem transposed = problem.with_inputs(problem.q(), problem.k().permuted({0, 1, 3, 2}), problem.v());
  const Problem narrow = normal_problem(DType::bf16, {1, 2, 2, 9, 9, 16, 8}, 2);
  CHECK_THROWS_MATCHES(flash->run(transposed), Unsupported, says("to have stride 1"));
  CHECK(flash->unsupported(narrow) == "does not take Dv != D");
  for (const Problem& other : {transposed, narrow}) {
    CHECK(worst_error(math->run(other).out, plain_attention(other).out) < bounds[0].math);
  }

  const ScoreTerms beyond_sdpa{.softcap = 30, .sinks = Tensor::zeros(DType::fp32, {1})};
  CHECK(math->unsupported(normal_problem(DType::bf16, {}, 3, {}, beyond_sdpa)) == "does not take a softcap or sinks");
}

TEST_CASE("a CUDA kernel is unsupported on the host") {
  CHECK_THAT(on_host("torch-cudnn")->unsupported(normal_problem(DType::bf16, {}, 1)).value(), ContainsSubstring("GPU"));
}

}  // namespace
}  // namespace attnparity::testing
