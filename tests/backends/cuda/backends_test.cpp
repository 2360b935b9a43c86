#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <cmath>
#include <string>

#include "backends/cuda/kernel_call.hpp"
#include "backends/cuda/selftest.hpp"
#include "framework/base/core/error.hpp"
#include "framework/base/core/parallel.hpp"
#include "tests/backends/problems.hpp"
#include "tests/support/tensors.hpp"

namespace attnparity {
namespace {

using Catch::Matchers::ContainsSubstring;
using testing::causal_problem;
using testing::normal_problem;
using testing::normal_tensor;

Outputs run(const std::string& name, const Problem& problem, bool aligned = false) {
  return make_kernel_backend(name, {.device = DeviceChoice::host, .aligned = aligned})->run(problem);
}

bool same_bits(const Outputs& a, const Outputs& b) {
  return bit_identical(a.out, b.out) && bit_identical(*a.lse, *b.lse);
}

/// The tensor's values, with these strides, in a buffer that is otherwise NaN.
Tensor restrided(const Tensor& tensor, const Dims& strides, Index offset_bytes) {
  const Tensor::Extent extent = Tensor(nullptr, nullptr, tensor.dtype(), tensor.shape(), strides).extent();
  const auto item_bytes = static_cast<Index>(size_bytes(tensor.dtype()));
  const auto buffer = std::make_shared<std::vector<std::byte>>(
      (extent.end_elems - extent.begin_elems) * item_bytes + offset_bytes + 64, std::byte{0xFF});
  Tensor view(buffer, buffer->data() + offset_bytes - extent.begin_elems * item_bytes, tensor.dtype(), tensor.shape(),
              strides);
  view.assign(tensor);
  return view;
}

TEST_CASE("flash and flex differ, unless they are aligned") {
  const DType dtype = GENERATE(DType::bf16, DType::fp16);
  const Tensor sinks = normal_tensor(DType::fp32, {2}, 2);
  for (const Problem& problem :
       {causal_problem(dtype, {1, 2, 2, 145, 145, 64, 64}), normal_problem(dtype, {1, 2, 2, 145, 145, 64, 64}, 3),
        causal_problem(dtype, {1, 2, 1, 140, 400, 96, 80}),
        causal_problem(dtype, {1, 2, 1, 140, 300, 24, 8}, {.softcap = 4, .sinks = sinks})}) {
    INFO(problem.describe());
    CHECK_FALSE(bit_identical(run("flash", problem).out, run("flex", problem).out));
    CHECK(same_bits(run("flash", problem, /*aligned=*/true), run("flex", problem, /*aligned=*/true)));
  }
}

TEST_CASE("strides change no bit, and nothing beside a view is read") {
  const std::string name = GENERATE("flash", "flex", "math", "eager");
  const Problem problem = causal_problem(DType::bf16, {2, 2, 2, 70, 70, 20, 20});
  const Outputs expected = run(name, problem);
  struct Layout {
    Dims strides;
    Index offset_bytes;
  };
  for (const Layout& layout : std::vector<Layout>{{{4096, 24, 48, 1}, 0},
                                                  {{4096, 24, 48, 1}, 2},
                                                  {{4096, 24, 48, 1}, 1},
                                                  {{4001, 2000, 21, 1}, 0},
                                                  {{-4096, 2048, -24, 1}, 0},
                                                  {{9000, 4000, 41, -2}, 0},
                                                  {{4000, 2000, 1, 75}, 0}}) {
    CAPTURE(layout.strides, layout.offset_bytes);
    const auto moved = [&](const Tensor& tensor) { return restrided(tensor, layout.strides, layout.offset_bytes); };
    CHECK(same_bits(run(name, problem.with_inputs(moved(problem.q()), moved(problem.k()), moved(problem.v()))),
                    expected));
  }

  const Tensor k = problem.k().sliced(0, 0, 1).sliced(3, 0, 1).broadcast_to(problem.k().shape());
  const Tensor v = problem.v().sliced(2, 0, 1).broadcast_to(problem.v().shape());
  CHECK(same_bits(run(name, problem.with_inputs(problem.q(), k, v)),
                  run(name, problem.with_inputs(problem.q(), k.clone(), v.clone()))));
}

TEST_CASE("a NaN key reaches the rows that see it, and no others") {
  const std::string name = GENERATE("flash", "flex", "math", "eager");
  const Problem problem = causal_problem(DType::fp16, {1, 1, 1, 40, 40, 8, 8});
  problem.k().set({0, 0, 21, 3}, std::nan(""));
  const Tensor out = run(name, problem).out;
  for (Index i = 0; i < 40; ++i) CHECK(std::isnan(out.at({0, 0, i, 5})) == (i >= 21));
}

TEST_CASE("the thread count changes no bit") {
  const std::string name = GENERATE("flash", "flex", "math");
  const Problem problem = causal_problem(DType::bf16, {1, 3, 3, 145, 145, 32, 32});
  set_thread_count(1);
  const Outputs alone = run(name, problem);
  set_thread_count(3);
  const Outputs together = run(name, problem);
  set_thread_count(0);
  CHECK(same_bits(alone, together));
}

TEST_CASE("math gives the same bits in chunks of any size") {
  const Problem problem =
      causal_problem(DType::fp32, {2, 6, 2, 19, 30, 8, 5}, {.alibi_slopes = normal_tensor(DType::fp32, {2, 6}, 4)});
  const auto target = host_target(Architecture::sm90);
  const Index most_scores = GENERATE(1, 7 * 30, 4 * 19 * 30);
  KernelCall call(*target, problem);
  const kernels::MathArguments arguments = call.math_arguments(DType::fp32, most_scores);
  CHECK(arguments.chunk.heads * arguments.chunk.rows * 30 == std::max<Index>(most_scores, 30));
  target->run_math(arguments);
  CHECK(same_bits(call.outputs(), run("math", problem)));
}

TEST_CASE("a kernel says why it cannot run a problem") {
  const auto reason = [](const std::string& name, const Problem& problem) {
    const auto backend = make_kernel_backend(name, {.device = DeviceChoice::host});
    CHECK_THROWS_AS(backend->run(problem), Unsupported);
    return backend->unsupported(problem).value_or("");
  };
  CHECK_THAT(reason("flash", normal_problem(DType::fp32, {}, 1)), ContainsSubstring("got fp32"));
  CHECK_THAT(reason("math", normal_problem(DType::fp64, {}, 1)), ContainsSubstring("got fp64"));
  CHECK_THAT(reason("flex", normal_problem(DType::bf16, {.value_dim = 257}, 1)), ContainsSubstring("got 257"));
  CHECK_THAT(reason("eager", normal_problem(DType::bf16, {}, 1, {}, {.softcap = 1e60})), ContainsSubstring("softcap"));
}

TEST_CASE("a backend names its place and profile") {
  const auto backend = make_kernel_backend("math", {.device = DeviceChoice::host_sm80});
  CHECK(backend->device() == "host:sm80");
  CHECK(backend->profile().name == "exact");
  CHECK_THROWS_AS(make_kernel_backend("flush"), InputError);
}

TEST_CASE("without a GPU, nothing claims to run on one") {
  if (find_gpu().target) SKIP("this machine has a GPU");
  CHECK(make_kernel_backend("flash")->device() == "host:sm90");
  CHECK_THROWS_AS(make_kernel_backend("flash", {.device = DeviceChoice::cuda}), InputError);
  const Selftest selftest = run_selftest();
  CHECK_FALSE(selftest.unavailable.empty());
  CHECK(selftest.cases.empty());
}

TEST_CASE("the GPU gives the host's bits") {
  const Selftest selftest = run_selftest();
  if (!selftest.unavailable.empty()) SKIP(selftest.unavailable);
  for (const SelftestCase& result : selftest.cases) {
    CAPTURE(result.backend, result.problem, result.error, result.differing);
    CHECK((result.error.empty() && result.differing == 0));
  }
}

TEST_CASE("the selftest tells one tensor core from another") {
  Index differing_cases = 0;
  for (const SelftestCase& result : compare_targets(host_target(Architecture::sm80), host_target(Architecture::sm90))) {
    CAPTURE(result.backend, result.problem, result.error);
    CHECK((result.error.empty() && result.elements > 0));
    if (result.backend == "math" || result.backend == "eager") CHECK(result.differing == 0);
    if (result.differing > 0) ++differing_cases;
  }
  CHECK(differing_cases >= 10);
}

}  // namespace
}  // namespace attnparity
