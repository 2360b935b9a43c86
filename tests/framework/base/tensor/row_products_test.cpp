#include "framework/base/tensor/row_products.hpp"

#include <hwy/targets.h>

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <cmath>

#include "framework/base/core/random.hpp"

namespace attnparity {
namespace {

TEST_CASE("products with stored rows are right in every type, at any width, and leave out rows of weight 0") {
  const DType dtype = GENERATE(DType::bf16, DType::fp16, DType::fp32, DType::fp64);
  const Index dim = GENERATE(1, 19, 171);
  constexpr Index count = 300;
  const auto whole_number = [](Index i) { return static_cast<double>(Random(1).below(i, 19) - 9); };
  const Tensor head = Tensor::full(dtype, {1, 1, count, dim + 3}, std::nan("")).sliced(3, 0, dim);
  std::vector<double> x(dim);
  std::vector<double> weights(count - 1);
  std::vector<double> dots(count - 2);
  std::vector<double> sum(dim);
  for (Index j = 0; j < count - 2; ++j) {  // The last two rows stay NaN.
    if (j > 0) weights[j - 1] = whole_number(j);
    for (Index c = 0; c < dim; ++c) {
      x[c] = whole_number(c);
      head.set({0, 0, j, c}, whole_number(j * dim + c));
      dots[j] += x[c] * head.at({0, 0, j, c});
      if (j > 0) sum[c] += weights[j - 1] * head.at({0, 0, j, c});
    }
  }
  for (const std::int64_t target : hwy::SupportedAndGeneratedTargets()) {
    hwy::SetSupportedTargetsForTest(target | HWY_STATIC_TARGET);
    std::vector<double> got(dots.size());
    dot_rows(head, x, got);
    CHECK(got == dots);
    for (const bool in_fp32 : {false, true}) {
      got.assign(dim, 7);
      sum_rows(head, 1, weights, got, in_fp32);
      CHECK(got == sum);
    }
  }
  hwy::SetSupportedTargetsForTest(0);
}

}  // namespace
}  // namespace attnparity
