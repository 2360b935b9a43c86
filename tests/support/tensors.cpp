#include "tests/support/tensors.hpp"

#include "framework/base/core/random.hpp"

namespace attnparity::testing {

Tensor normal_tensor(DType dtype, const Dims& shape, std::uint64_t seed, double deviation, double mean) {
  const Random random(seed);
  std::vector<double> values(element_count(shape));
  for (Index i = 0; i < std::ssize(values); ++i) values[i] = mean + deviation * random.normal(i);
  return Tensor::from_values(dtype, shape, values);
}

Tensor multiplied(const Tensor& tensor, double factor) {
  std::vector<double> values = tensor.values();
  for (double& x : values) x *= factor;
  return Tensor::from_values(tensor.dtype(), tensor.shape(), values);
}

Problem normal_problem(DType dtype, const Shape& shape, std::uint64_t seed, const std::optional<Mask>& mask,
                       const ScoreTerms& terms) {
  return {normal_tensor(dtype, {shape.batch, shape.q_heads, shape.q_len, shape.head_dim}, 3 * seed),
          normal_tensor(dtype, {shape.batch, shape.kv_heads, shape.kv_len, shape.head_dim}, 3 * seed + 1),
          normal_tensor(dtype, {shape.batch, shape.kv_heads, shape.kv_len, shape.value_dim}, 3 * seed + 2), mask,
          terms};
}

}  // namespace attnparity::testing
