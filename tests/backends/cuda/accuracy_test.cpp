#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <cmath>
#include <string>

#include "backends/cuda/kernel_backends.hpp"
#include "framework/base/numeric/rounding.hpp"
#include "framework/call/mask/presets.hpp"
#include "reference/reference.hpp"
#include "tests/support/tensors.hpp"

namespace attnparity {
namespace {

using testing::normal_problem;
using testing::normal_tensor;

constexpr double fp32_roundoff = fp32_format.unit_roundoff();

Outputs run_on(const std::string& name, const Problem& problem, DeviceChoice device = DeviceChoice::host) {
  return make_kernel_backend(name, {.device = device})->run(problem);
}

template <class Function>
Tensor mapped(const Tensor& tensor, Function function) {
  std::vector<double> values = tensor.values();
  for (double& value : values) value = function(value);
  return Tensor::from_values(tensor.dtype(), tensor.shape(), values);
}

/// First-order worst cases, which need nothing of the judge. A score below `largest_score` is off by at most 8 fp32
/// roundings of that size, which moves a weight by twice as much; a weight and the output are each rounded once.
class Bounds {
 public:
  explicit Bounds(const Problem& problem, double largest_score = 32)
      : format_(float_format(problem.dtype())), score_error_(8 * fp32_roundoff * largest_score) {
    const Outputs expected = plain_attention(problem);
    out_ = expected.out.values();
    lse_ = expected.lse->values();
    const Tensor magnitudes = mapped(problem.v(), [](double x) { return std::abs(x); });
    mean_magnitude_ = plain_attention(problem.with_inputs(problem.q(), problem.k(), magnitudes)).out.values();
  }

  Index violations(const Outputs& outputs, bool rounds_weights) const {
    const double weight_error = std::expm1(2 * score_error_) + (rounds_weights ? format_.unit_roundoff() : 0);
    const std::vector<double> out = outputs.out.values();
    const std::vector<double> lse = outputs.lse->values();
    Index count = 0;
    for (std::size_t i = 0; i < out.size(); ++i) {
      const double bound = ulp(out[i], format_) / 2 + weight_error * mean_magnitude_[i];
      if (!(std::isfinite(out[i]) && std::abs(out[i] - out_[i]) <= bound)) ++count;
    }
    for (std::size_t i = 0; i < lse.size(); ++i) {
      if (!(lse[i] == lse_[i] || std::abs(lse[i] - lse_[i]) <= score_error_)) ++count;
    }
    return count;
  }

 private:
  FloatFormat format_;
  double score_error_;
  std::vector<double> out_;
  std::vector<double> lse_;
  std::vector<double> mean_magnitude_;
};

void check_kernels(const Problem& problem, double largest_score = 32) {
  INFO(problem.describe());
  const Bounds bounds(problem, largest_score);
  CHECK(bounds.violations(run_on("math", problem), /*rounds_weights=*/false) == 0);
  if (problem.dtype() == DType::fp32) return;
  for (const std::string name : {"flash", "flex"}) {
    INFO(name);
    CHECK(bounds.violations(run_on(name, problem, DeviceChoice::host_sm80), /*rounds_weights=*/true) == 0);
    CHECK(bounds.violations(run_on(name, problem), /*rounds_weights=*/true) == 0);
  }
}

Mask causal(const Shape& shape) { return causal_mask(shape.mask_shape(), Alignment::bottom_right); }

TEST_CASE("the bounds reject a mask that is one key off, and a scale that is 1% off") {
  const Shape shape{1, 1, 1, 70, 70, 16, 16};
  const Bounds bounds(normal_problem(DType::bf16, shape, 1, window_mask(shape.mask_shape(), 40, 0, {})));
  const Problem wider = normal_problem(DType::bf16, shape, 1, window_mask(shape.mask_shape(), 41, 0, {}));
  const Problem scaled =
      normal_problem(DType::bf16, shape, 1, window_mask(shape.mask_shape(), 40, 0, {}), {.scale = 0.2525});
  CHECK(bounds.violations(run_on("flash", wider), /*rounds_weights=*/true) > 0);
  CHECK(bounds.violations(run_on("flash", scaled), /*rounds_weights=*/true) > 0);
}

TEST_CASE("kernels take any lengths, head counts and head dims") {
  const DType dtype = GENERATE(DType::bf16, DType::fp16, DType::fp32);
  for (const Shape& shape : std::vector<Shape>{{1, 1, 1, 1, 1, 1, 1},
                                               {1, 2, 2, 145, 145, 64, 64},
                                               {2, 6, 2, 17, 129, 33, 7},
                                               {1, 3, 1, 1, 517, 80, 80},
                                               {1, 1, 1, 200, 63, 8, 65},
                                               {1, 1, 1, 64, 128, 128, 130},
                                               {1, 1, 1, 65, 193, 256, 256},
                                               {1, 1, 1, 20, 70, 255, 193}}) {
    check_kernels(normal_problem(dtype, shape, 2));
    check_kernels(normal_problem(dtype, shape, 3, causal(shape)));
  }
}

TEST_CASE("math has no limit on the head dim") {
  const Problem problem = normal_problem(DType::bf16, {1, 1, 1, 5, 9, 700, 300}, 4);
  CHECK(Bounds(problem).violations(run_on("math", problem), /*rounds_weights=*/false) == 0);
}

TEST_CASE("kernels follow masks with empty, partial and full blocks that vary by batch and head") {
  const Shape shape{2, 2, 1, 260, 390, 8, 8};
  const MaskShape dims = shape.mask_shape();
  const auto scattered = [](Index b, Index h, Index q, Index kv) {
    const Index kind = (b + 2 * h + q / mask_tile + kv / mask_tile) % 3;
    return kind == 0 || (kind == 1 && (q * 7 + kv * 13) % 5 == 0);
  };
  check_kernels(normal_problem(DType::bf16, shape, 5, Mask::from_callable(dims, scattered)));
  check_kernels(normal_problem(DType::bf16, shape, 6, window_mask(dims, 3, 2, Alignment::top_left)));
  check_kernels(normal_problem(DType::bf16, shape, 7, padding_mask(dims, {0, 131}, Side::left)));
}

TEST_CASE("kernels apply every score term") {
  const DType dtype = GENERATE(DType::bf16, DType::fp16, DType::fp32);
  const Shape shape{2, 2, 1, 150, 140, 16, 8};  // Causal leaves the first 10 rows empty.
  const Tensor slopes = normal_tensor(DType::fp32, {2, 2}, 8, 0.02, 0.05);
  const Tensor bias = normal_tensor(dtype, {2, 150, 140}, 9);
  const Tensor sinks = Tensor::from_values(DType::fp64, {2}, std::vector{9.0, -infinity});
  for (const ScoreTerms& terms :
       std::vector<ScoreTerms>{{.scale = 0},
                               {.scale = -0.4},
                               {.softcap = 1.5},
                               {.alibi_slopes = slopes},
                               {.bias = bias},
                               {.sinks = sinks},
                               {.scale = -0.3, .softcap = 30, .alibi_slopes = slopes, .bias = bias, .sinks = sinks}}) {
    check_kernels(normal_problem(dtype, shape, 10, causal(shape), terms));
  }
}

TEST_CASE("the bias of a hidden pair is not used, whatever its dtype") {
  const Shape shape{1, 1, 1, 40, 40, 8, 8};
  const Tensor bias = normal_tensor(GENERATE(DType::bf16, DType::fp16, DType::fp32, DType::fp64), {40, 40}, 11);
  for (Index i = 0; i + 1 < 40; ++i) {
    bias.set({i, i + 1}, std::nan(""));
    bias.set({i, i / 2}, -infinity);
  }
  check_kernels(normal_problem(DType::bf16, shape, 12, causal(shape), {.bias = bias}));
}

TEST_CASE("kernels take very large logits") {
  const DType dtype = GENERATE(DType::bf16, DType::fp16);
  const Shape shape{1, 1, 1, 40, 300, 16, 16};
  for (const double scale : {10.0, 1e3}) {
    check_kernels(normal_problem(dtype, shape, 13, {}, {.scale = scale}), 20 * scale);
  }
  // So large that each row's output is the value of its best key.
  for (const double scale : {1e6, 1e12, -1e30}) {
    const Problem problem = normal_problem(dtype, shape, 14, {}, {.scale = scale});
    const std::vector<double> expected = plain_attention(problem).out.values();
    for (const std::string name : {"flash", "flex", "math"}) {
      CAPTURE(name, scale);
      CHECK(run_on(name, problem).out.values() == expected);
    }
  }
}

TEST_CASE("eager rounds its scores after each step") {
  const DType dtype = GENERATE(DType::bf16, DType::fp16, DType::fp32);
  const Shape shape{1, 1, 1, 30, 50, 8, 8};
  const auto sixteenths = [&](const Tensor& x) { return mapped(x, [](double y) { return std::round(16 * y) / 16; }); };
  const Tensor q = sixteenths(normal_tensor(dtype, {1, 1, 30, 8}, 15));  // So that q.k is exact in fp32.
  const Tensor k = sixteenths(normal_tensor(dtype, {1, 1, 50, 8}, 16));
  const Tensor v = normal_tensor(dtype, {1, 1, 50, 8}, 17);
  const Tensor bias = normal_tensor(DType::fp32, {30, 50}, 18);
  const Tensor sinks = Tensor::full(DType::fp32, {1}, 2);
  const auto round = [&](double x) { return round_to(round_to(x, DType::fp32), dtype); };

  const Tensor replayed = Tensor::zeros(DType::fp64, {30, 50});
  for (Index i = 0; i < 30; ++i) {
    for (Index j = 0; j < 50; ++j) {
      double product = 0;
      for (Index d = 0; d < 8; ++d) product += q.at({0, 0, i, d}) * k.at({0, 0, j, d});
      const double capped = round(round(std::tanh(round(round(round(product) * 0.3F) / 5))) * 5);
      replayed.set({i, j}, round(capped + round_to(bias.at({i, j}) - 0.0625 * std::abs(i + 20 - j), DType::fp32)));
    }
  }
  const Bounds bounds(Problem(q, k, v, causal(shape), {.scale = 0, .bias = replayed, .sinks = sinks}), 8);
  const Problem problem(q, k, v, causal(shape),
                        {.scale = 0.3,
                         .softcap = 5,
                         .alibi_slopes = Tensor::full(DType::fp32, {1}, 0.0625),
                         .bias = bias,
                         .sinks = sinks});
  CHECK(bounds.violations(run_on("eager", problem), /*rounds_weights=*/true) == 0);
  if (dtype == DType::fp32) return;
  CHECK(bounds.violations(run_on("eager", problem), /*rounds_weights=*/false) > 0);
  CHECK(bounds.violations(run_on("math", problem), /*rounds_weights=*/true) > 0);
}

}  // namespace
}  // namespace attnparity
