#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "framework/call/mask/presets.hpp"
#include "framework/runs/stack/stack.hpp"
#include "framework/runs/tolerance/finding.hpp"
#include "framework/runs/tolerance/tail.hpp"
#include "reference/reference.hpp"
#include "tests/support/emulated_kernel.hpp"
#include "tests/support/tensors.hpp"

namespace attnparity {
namespace {

using Catch::Matchers::ContainsSubstring;
using testing::make_emulated_kernel;
using testing::normal_tensor;

const Shape shape{.batch = 1, .q_heads = 2, .kv_heads = 2, .q_len = 48, .kv_len = 48, .head_dim = 16, .value_dim = 16};

struct Distribution {
  DType dtype = DType::bf16;
  double q_deviation = 1;
  double v_mean = 0;
  bool causal = true;

  Problem draw(std::uint64_t seed) const {
    const Dims dims = shape.out_dims();
    return {normal_tensor(dtype, dims, 3 * seed, q_deviation), normal_tensor(dtype, dims, 3 * seed + 1),
            normal_tensor(dtype, dims, 3 * seed + 2, 1, v_mean),
            causal ? std::optional(causal_mask(shape.mask_shape(), Alignment::top_left)) : std::nullopt};
  }
};

std::optional<Closeness> against_fp64(const Problem& problem, const Profile& profile = {}) {
  return derive_tolerance(*make_oracle(problem), {profile, problem.dtype()}, {std::nullopt, problem.dtype()});
}

Report compared(const std::vector<Backend*>& backends, const Problem& problem, const ToleranceOptions& options = {}) {
  Report report;
  compare_isolated({.case_name = "case", .backends = backends, .tolerances = options}, *make_oracle(problem), 0,
                   report);
  return report;
}

TEST_CASE("a tolerance from one seed holds on others, for kernels of every honest design") {
  const Distribution distribution =
      GENERATE(Distribution{}, Distribution{.dtype = DType::fp16, .causal = false}, Distribution{.q_deviation = 8},
               Distribution{.q_deviation = 0.01}, Distribution{.v_mean = 3}, Distribution{.dtype = DType::fp32});
  for (const testing::Emulation& emulation : testing::honest_emulations()) {
    CAPTURE(emulation.name, distribution.dtype, distribution.q_deviation, distribution.v_mean);
    const auto kernel = make_emulated_kernel(emulation);
    const Closeness closeness = against_fp64(distribution.draw(0), kernel->profile()).value();
    for (std::uint64_t seed = 1; seed <= 10; ++seed) {
      const Problem problem = distribution.draw(seed);
      const Tensor out = kernel->run(problem).out;
      const Tensor exact = make_oracle(problem)->exact().out;
      CHECK(measure_mismatch(out, exact, closeness).mismatches == 0);
      CHECK(measure_mismatch(out, exact.to(problem.dtype()), closeness).mismatches == 0);
    }
  }
}

TEST_CASE("a wrong kernel gets the same tolerance as a right one, and does not meet it") {
  const Problem problem = Distribution{}.draw(0);
  const auto right = make_emulated_kernel({});
  const auto wrong = make_emulated_kernel({.scale_factor = 1.1});
  const Tolerance of_right = compared({right.get()}, problem).tolerances.at(0);
  const Report report = compared({wrong.get()}, problem);
  const Tolerance& of_wrong = report.tolerances.at(0);
  CHECK(of_wrong.atol == of_right.atol);
  CHECK(of_wrong.rtol == of_right.rtol);
  CHECK(of_right.needed_atol.value() <= of_right.atol);
  CHECK(of_wrong.needed_atol.value() > of_wrong.atol);
  CHECK_THAT(tolerance_finding(report).answer, ContainsSubstring("do not meet it"));
}

TEST_CASE("only a fault that the judge fails and the tolerance passes is listed") {
  const auto right = make_emulated_kernel({});
  const auto subtle = make_emulated_kernel({.name = "subtle", .truncate_output = true});
  const auto gross = make_emulated_kernel({.name = "gross", .scale_factor = 2});
  const Report report =
      compared({right.get()}, Distribution{}.draw(0), {.faults = {right.get(), subtle.get(), gross.get()}});
  CHECK(report.tolerances.at(0).faults_judged_wrong == 2);
  CHECK(report.tolerances.at(0).faults_let_through == std::vector<std::string>{"subtle"});
}

TEST_CASE("equal weights widen a tolerance, as they round alike") {
  const Dims keys{1, 1, 512, 16};
  const Tensor q = normal_tensor(DType::bf16, {1, 1, 64, 16}, 1);
  const auto two_tokens = [&](std::uint64_t seed) {
    return normal_tensor(DType::bf16, {1, 2, 1, 16}, seed).broadcast_to({1, 2, 256, 16}).reshaped(keys);
  };
  const Problem repeated(q, two_tokens(2), two_tokens(3));
  const Closeness closeness = against_fp64(repeated).value();
  const Problem distinct(q, two_tokens(2), normal_tensor(DType::bf16, keys, 3));
  CHECK(closeness.atol > 2 * against_fp64(distinct).value().atol);
  const Tensor out = make_emulated_kernel({})->run(repeated).out;
  CHECK(measure_mismatch(out, make_oracle(repeated)->exact().out, closeness).mismatches == 0);
}

TEST_CASE("there is no tolerance where there is no budget") {
  const Problem problem = Distribution{}.draw(0);
  const Mask nothing = Mask::from_callable(shape.mask_shape(), [](Index, Index, Index, Index) { return false; });
  CHECK_FALSE(against_fp64(Problem(problem.q(), problem.k(), problem.v(), nothing)));
  CHECK_FALSE(against_fp64(Distribution{.dtype = DType::fp64}.draw(0)));
  problem.v().set({0, 0, 0, 0}, std::nan(""));
  CHECK_FALSE(against_fp64(problem));
}

TEST_CASE("a stack has tolerances in both modes, which only a right kernel meets") {
  const auto right = make_emulated_kernel({.name = "right"});
  const auto wrong = make_emulated_kernel({.name = "wrong", .scale_factor = 2});
  constexpr Index layers = 4;
  Report report;
  run_stack({Distribution{}.draw(0), layers, Random(1)},
            {.case_name = "case", .backends = {right.get(), wrong.get()}, .tolerances = ToleranceOptions{}},
            make_oracle, report);
  CHECK(std::ranges::count(report.tolerances, Mode::isolated, &Tolerance::mode) == 3 * layers);
  CHECK(std::ranges::count(report.tolerances, Mode::propagated, &Tolerance::mode) == 3 * layers);
  for (const Tolerance& tolerance : report.tolerances) {
    CAPTURE(tolerance.a, tolerance.b, tolerance.layer, tolerance.mode);
    CHECK((tolerance.needed_atol.value() <= tolerance.atol) == (tolerance.a != "wrong" && tolerance.b != "wrong"));
  }
}

TEST_CASE("more elements need more standard deviations, up to their cap") {
  const auto atol = [](std::size_t count, float cap) {
    return atol_for_all(std::vector(count, ElementNeed{1, 1, cap}));
  };
  // The normal quantiles of 1e-3 and 1e-7, on two sides.
  CHECK(std::abs(atol(1, 100) - (1 + 3.291)) < 0.01);
  CHECK(std::abs(atol(10'000, 100) - (1 + 5.327)) < 0.01);
  CHECK(atol(10'000, 2) == 3);
}

TEST_CASE("figures are rounded up to two digits") {
  CHECK(round_up_to_two_digits(0.007843) == 0.0079);
  CHECK(round_up_to_two_digits(0.012) == 0.012);
  CHECK(round_up_to_two_digits(0.0120001) == 0.013);
  CHECK(round_up_to_two_digits(9.91e-7) == 1e-6);
  CHECK(round_up_to_two_digits(0) == 0);
}

}  // namespace
}  // namespace attnparity
