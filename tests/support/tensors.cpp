#include "tests/support/tensors.hpp"

#include "framework/base/core/random.hpp"
#include "framework/base/tensor/values.hpp"

namespace attnparity::testing {

Tensor normal_tensor(DType dtype, const Dims& shape, std::uint64_t seed, double deviation, double mean) {
  const Random random(seed);
  std::vector<double> values(element_count(shape));
  for (Index i = 0; i < std::ssize(values); ++i) values[i] = mean + deviation * random.normal(i);
  return Tensor::from_values(dtype, shape, values);
}

Tensor multiplied(const Tensor& tensor, double factor) {
  return with_each_value(tensor, tensor.dtype(), [=](double x) { return x * factor; });
}

Problem normal_problem(DType dtype, const Shape& shape, std::uint64_t seed, const std::optional<Mask>& mask,
                       const ScoreTerms& terms) {
  return {normal_tensor(dtype, shape.q_dims(), 3 * seed), normal_tensor(dtype, shape.k_dims(), 3 * seed + 1),
          normal_tensor(dtype, shape.v_dims(), 3 * seed + 2), mask, terms};
}

}  // namespace attnparity::testing
