#include "backends/cuda/selftest.hpp"

#include <cstring>
#include <exception>

#include "framework/base/core/random.hpp"
#include "framework/call/mask/presets.hpp"

namespace attnparity {
namespace {

struct NamedProblem {
  std::string name;
  Problem problem;
  bool aligned = false;
};

Tensor seeded(std::string_view name, DType dtype, const Dims& shape) {
  const Random random = Random(0).stream(name);
  std::vector<double> values(element_count(shape));
  for (Index i = 0; i < std::ssize(values); ++i) values[i] = random.normal(i);
  return Tensor::from_values(dtype, shape, values);
}

Problem seeded_problem(DType dtype, const Shape& shape, const std::optional<Mask>& mask, const ScoreTerms& terms = {}) {
  const Problem problem(seeded("q", dtype, shape.q_dims()), seeded("k", dtype, shape.k_dims()),
                        seeded("v", dtype, shape.v_dims()), mask, terms);
  return problem.with_dout(seeded("dout", dtype, shape.out_dims()));
}

/// Between them they reach every tiling, both ways to load a tile, every score term, and the most shared memory.
std::vector<NamedProblem> selftest_problems(DType dtype) {
  const Shape square{1, 2, 2, 300, 300, 64, 64};
  const Shape odd{2, 4, 2, 70, 37, 41, 23};
  const Shape wide{1, 1, 1, 33, 200, 256, 256};
  const Mask causal = causal_mask(square.mask_shape(), Alignment::top_left);
  const ScoreTerms every_term{.softcap = 3,
                              .alibi_slopes = seeded("slopes", DType::fp32, {odd.q_heads}),
                              .bias = seeded("bias", dtype, {odd.q_len, odd.kv_len}),
                              .sinks = seeded("sinks", DType::fp32, {odd.q_heads})};
  return {
      {"causal", seeded_problem(dtype, square, causal)},
      {"causal, aligned", seeded_problem(dtype, square, causal), /*aligned=*/true},
      {"peaked", seeded_problem(dtype, square, causal, {.scale = 8})},
      {"score terms", seeded_problem(dtype, odd, causal_mask(odd.mask_shape(), Alignment::bottom_right), every_term)},
      {"empty rows", seeded_problem(dtype, odd, window_mask(odd.mask_shape(), 5, 0, Alignment::bottom_right))},
      {"wide heads", seeded_problem(dtype, wide, {})}};
}

void compare_bits(const Tensor& first, const Tensor& second, SelftestCase& result) {
  const std::size_t item_bytes = size_bytes(first.dtype());
  const Index count = first.numel();
  for (Index i = 0; i < count; ++i) {
    if (std::memcmp(first.bytes() + i * item_bytes, second.bytes() + i * item_bytes, item_bytes) != 0) {
      ++result.differing;
    }
  }
  result.elements += count;
}

SelftestCase compare_backends(Backend& first, Backend& second, const NamedProblem& named) {
  SelftestCase result;
  result.backend = first.name();
  result.problem = named.problem.describe() + ", " + named.name;
  try {
    const Outputs from_first = first.run(named.problem);
    const Outputs from_second = second.run(named.problem);
    compare_bits(from_first.out, from_second.out, result);
    compare_bits(*from_first.lse, *from_second.lse, result);
    const Gradients of_first = first.backward(named.problem, from_first);
    const Gradients of_second = second.backward(named.problem, from_second);
    compare_bits(*of_first.dq, *of_second.dq, result);
    compare_bits(*of_first.dk, *of_second.dk, result);
    compare_bits(*of_first.dv, *of_second.dv, result);
  } catch (const std::exception& error) {
    result.error = error.what();
  }
  return result;
}

}  // namespace

std::vector<SelftestCase> compare_targets(const std::shared_ptr<const KernelTarget>& first,
                                          const std::shared_ptr<const KernelTarget>& second) {
  std::vector<SelftestCase> cases;
  for (const DType dtype : {DType::bf16, DType::fp16, DType::fp32}) {
    for (const NamedProblem& named : selftest_problems(dtype)) {
      for (const std::string_view name : {"flash", "flex", "math", "eager"}) {
        const auto on_first = make_kernel_backend(name, first, named.aligned);
        const auto on_second = make_kernel_backend(name, second, named.aligned);
        if (!on_first->unsupported(named.problem)) cases.push_back(compare_backends(*on_first, *on_second, named));
      }
    }
  }
  return cases;
}

Selftest run_selftest() {
  const Gpu gpu = find_gpu();
  const auto host = host_target(gpu.architecture);
  if (!gpu.target) return {.unavailable = gpu.unavailable, .device = "", .host = host->name(), .cases = {}};
  return {.unavailable = "",
          .device = gpu.target->name(),
          .host = host->name(),
          .cases = compare_targets(gpu.target, host)};
}

}  // namespace attnparity
