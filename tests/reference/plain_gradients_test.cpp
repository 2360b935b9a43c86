#include <catch2/catch_test_macros.hpp>
#include <cmath>
#include <numeric>

#include "framework/base/core/error.hpp"
#include "framework/call/mask/presets.hpp"
#include "reference/reference.hpp"
#include "tests/support/tensors.hpp"

namespace attnparity {
namespace {

using testing::normal_tensor;

const Shape shape{2, 4, 2, 7, 5, 3, 2};

/// The causal mask leaves the first two rows empty.
Problem problem_with(const ScoreTerms& terms) {
  return testing::normal_problem(DType::fp64, shape, 1, causal_mask(shape.mask_shape(), Alignment::bottom_right), terms)
      .with_dout(normal_tensor(DType::fp64, shape.out_dims(), 2));
}

double loss(const Problem& problem) {
  const std::vector<double> out = plain_attention(problem).out.values();
  return std::inner_product(out.begin(), out.end(), problem.dout()->values().begin(), 0.0);
}

/// The elements of `gradient` that are not the central difference of the loss along the same element of `input`.
Index disagreements(const Problem& problem, const Tensor& input, const Tensor& gradient) {
  constexpr double step = 1e-5;  // The difference is off by about step^2, and by 1e-15 / step for rounding.
  Index count = 0;
  for (Index i = 0; i < input.numel(); ++i) {
    double& element = input.data<double>()[i];
    const double middle = element;
    element = middle + step;
    const double above = loss(problem);
    element = middle - step;
    const double below = loss(problem);
    element = middle;
    if (!(std::abs((above - below) / (2 * step) - gradient.data<double>()[i]) < 1e-8)) ++count;
  }
  return count;
}

TEST_CASE("plain gradients are the finite differences of plain attention") {
  const Tensor slopes = normal_tensor(DType::fp64, {4}, 3);
  const Tensor bias = normal_tensor(DType::fp64, {4, 7, 5}, 4);
  const Tensor sinks = normal_tensor(DType::fp64, {4}, 5);
  for (const ScoreTerms& terms : std::vector<ScoreTerms>{
           {}, {.scale = -0.7, .softcap = 1.5, .alibi_slopes = slopes, .bias = bias, .sinks = sinks}}) {
    const Problem problem = problem_with(terms);
    const Gradients gradients = plain_gradients(problem);
    CHECK(disagreements(problem, problem.q(), *gradients.dq) == 0);
    CHECK(disagreements(problem, problem.k(), *gradients.dk) == 0);
    CHECK(disagreements(problem, problem.v(), *gradients.dv) == 0);
  }
  const Problem capped = problem_with({.softcap = 100});
  CHECK(disagreements(capped, capped.q(), *plain_gradients(problem_with({})).dq) > 0);
}

TEST_CASE("hidden keys and empty rows add nothing to plain gradients, even if they hold NaN") {
  const Mask mask =
      Mask::from_callable(shape.mask_shape(), [](Index, Index, Index q, Index kv) { return q != 1 && kv != 3; });
  const Tensor dout = normal_tensor(DType::fp64, shape.out_dims(), 2);
  const Problem problem = testing::normal_problem(DType::fp64, shape, 1, mask, {.softcap = 2}).with_dout(dout);
  const Gradients clean = plain_gradients(problem);
  for (const Tensor& tensor : {problem.q(), dout}) tensor.set({0, 1, 1, 0}, std::nan(""));
  for (const Tensor& tensor : {problem.k(), problem.v()}) tensor.set({0, 0, 3, 1}, std::nan(""));
  const Gradients dirty = plain_gradients(problem);
  CHECK(bit_identical(*dirty.dq, *clean.dq));
  CHECK(bit_identical(*dirty.dk, *clean.dk));
  CHECK(bit_identical(*dirty.dv, *clean.dv));
  CHECK_THROWS_AS(plain_gradients(testing::normal_problem(DType::fp64, shape, 1)), InputError);
}

}  // namespace
}  // namespace attnparity
