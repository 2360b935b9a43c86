#include "framework/base/linalg/vector_math.hpp"

#include <hwy/targets.h>

#include <catch2/catch_test_macros.hpp>
#include <vector>

#include "framework/base/core/random.hpp"

namespace attnparity {
namespace {

TEST_CASE("exp is as good as its argument, on every instruction set") {
  std::vector<double> x(20003);
  for (Index i = 0; i < std::ssize(x); ++i) x[i] = (i % 2 == 0 ? -689 : 3) * Random(1).uniform(i);
  for (const std::int64_t target : hwy::SupportedAndGeneratedTargets()) {
    hwy::SetSupportedTargetsForTest(target | HWY_STATIC_TARGET);
    std::vector<double> y(x.size());
    vector_math::exponentiate(x, 0, y);
    double worst = 0;  // In roundings of the result and of the argument.
    for (std::size_t i = 0; i < x.size(); ++i)
      worst = std::max(worst, std::abs(y[i] / std::exp(x[i]) - 1) / (fp64_format.epsilon * (2 + std::abs(x[i]))));
    CHECK(worst < 1.25);

    std::vector<double> special{0, -infinity, -800, 800, infinity, std::nan("")};
    vector_math::exponentiate(special, 0, special);
    CHECK(std::vector(special.begin(), special.end() - 1) == std::vector<double>{1, 0, 0, infinity, infinity});
    CHECK(std::isnan(special.back()));
    CHECK(vector_math::largest(x) == std::ranges::max(x));
  }
  hwy::SetSupportedTargetsForTest(0);
}

}  // namespace
}  // namespace attnparity
