#include "backends/plugin/unwritten.hpp"

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <cstring>
#include <limits>

#include "backends/unwritten_fill.hpp"
#include "framework/call/mask/presets.hpp"
#include "tests/support/tensors.hpp"

namespace attnparity {
namespace {

using Catch::Matchers::ContainsSubstring;

void leave_unwritten(const Tensor& tensor, std::initializer_list<Index> index) {
  const std::size_t item_bytes = size_bytes(tensor.dtype());
  std::memset(tensor.bytes() + tensor.offset_elems(index) * item_bytes, static_cast<int>(unwritten_fill), item_bytes);
}

TEST_CASE("a kernel owes every element, but the LSE of a row that sees no key") {
  const Shape shape{2, 2, 1, 5, 3, 4, 4};  // The first two queries see no key.
  const Problem problem =
      testing::normal_problem(DType::fp16, shape, 0, causal_mask(shape.mask_shape(), Alignment::bottom_right));
  const Tensor lse = Tensor::zeros(DType::fp32, shape.lse_dims());
  leave_unwritten(lse, {1, 1, 1});
  CHECK_FALSE(find_unwritten(problem, Role::lse, lse));
  leave_unwritten(lse, {1, 0, 2});
  CHECK_THAT(find_unwritten(problem, Role::lse, lse).value(), ContainsSubstring("1 element of lse unwritten"));

  const Tensor dk = Tensor::full(DType::fp16, problem.k().shape(), std::numeric_limits<double>::quiet_NaN());
  CHECK_FALSE(find_unwritten(problem, Role::dk, dk));  // A NaN that was computed is for the judge.
  leave_unwritten(dk, {1, 0, 2, 3});
  CHECK_THAT(find_unwritten(problem, Role::dk, dk).value(), ContainsSubstring("the first is dk[1, 0, 2, 3]"));
}

}  // namespace
}  // namespace attnparity
