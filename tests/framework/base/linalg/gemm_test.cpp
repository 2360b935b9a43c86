#include "framework/base/linalg/gemm.hpp"

#include <hwy/targets.h>

#include <array>
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <vector>

#include "framework/base/core/random.hpp"

namespace attnparity {
namespace {

/// Small integers, whose products and sums are exact in any order.
template <class T>
std::vector<T> integers(Index count, std::uint64_t seed) {
  std::vector<T> values(count);
  for (Index i = 0; i < count; ++i) values[i] = static_cast<T>(Random(seed).below(i, 19) - 9);
  return values;
}

TEST_CASE("products are right on every instruction set, at any size, and stay inside their view") {
  const auto [rows, inner, cols] =
      GENERATE(std::array<Index, 3>{1, 1, 1}, std::array<Index, 3>{2, 7, 150}, std::array<Index, 3>{14, 130, 83},
               std::array<Index, 3>{9, 3, 40}, std::array<Index, 3>{197, 5, 291});
  const Index stride = cols + 3;
  const auto a = integers<double>(rows * inner, 1);
  const auto b = integers<double>(inner * cols, 2);
  const auto before = integers<double>(rows * stride, 3);
  auto product = before;
  auto sum = integers<float>(rows * stride, 3);
  for (Index i = 0; i < rows; ++i) {
    for (Index j = 0; j < cols; ++j) {
      double dot = 0;
      for (Index k = 0; k < inner; ++k) dot += a[i * inner + k] * b[k * cols + j];
      product[i * stride + j] = dot;
      sum[i * stride + j] += static_cast<float>(dot);
    }
  }
  for (const std::int64_t target : hwy::SupportedAndGeneratedTargets()) {
    hwy::SetSupportedTargetsForTest(target | HWY_STATIC_TARGET);
    auto c = before;
    multiply({a.data(), rows, inner, inner}, {b.data(), inner, cols, cols}, {c.data(), rows, cols, stride});
    CHECK(c == product);
    auto c32 = integers<float>(rows * stride, 3);
    multiply_add({integers<float>(rows * inner, 1).data(), rows, inner, inner},
                 {integers<float>(inner * cols, 2).data(), inner, cols, cols}, {c32.data(), rows, cols, stride});
    CHECK(c32 == sum);
  }
  hwy::SetSupportedTargetsForTest(0);
}

TEST_CASE("a product may take the squares or the magnitudes of b, and a transpose is right at any size") {
  constexpr Index rows = 7;
  constexpr Index cols = 37;
  const auto b = integers<float>(rows * cols, 1);
  const auto wide = integers<double>(rows * cols, 1);
  const std::vector<float> ones(rows, 1);
  std::vector<float> squares(cols);
  std::vector<float> magnitudes(cols);
  std::vector<float> turned(b.size());
  for (Index i = 0; i < rows * cols; ++i) {
    squares[i % cols] += b[i] * b[i];
    magnitudes[i % cols] += std::abs(b[i]);
    turned[i % cols * rows + i / cols] = b[i];
  }
  const auto sums = [&](Form form) {
    std::vector<float> c(cols);
    multiply_add({ones.data(), 1, rows, rows}, {b.data(), rows, cols, cols}, {c.data(), 1, cols, cols}, form);
    return c;
  };
  for (const std::int64_t target : hwy::SupportedAndGeneratedTargets()) {
    hwy::SetSupportedTargetsForTest(target | HWY_STATIC_TARGET);
    CHECK(sums(Form::squared) == squares);
    CHECK(sums(Form::absolute) == magnitudes);
    std::vector<float> narrow_to(b.size());
    std::vector<double> wide_to(b.size());
    transpose({b.data(), rows, cols, cols}, {narrow_to.data(), cols, rows, rows});
    transpose({wide.data(), rows, cols, cols}, {wide_to.data(), cols, rows, rows});
    CHECK(narrow_to == turned);
    CHECK(std::ranges::equal(wide_to, turned));
  }
  hwy::SetSupportedTargetsForTest(0);
}

}  // namespace
}  // namespace attnparity
