#include "framework/harness/row_sample.hpp"

#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <cmath>

#include "framework/core/error.hpp"
#include "framework/mask/presets.hpp"
#include "reference/reference.hpp"
#include "tests/support/tensors.hpp"

namespace attnparity::testing {
namespace {

TEST_CASE("a sample has both ends and both sides of a tile's edge") {
  const std::vector<Index> queries = sample_queries(5001, 200);
  const auto has = [&](Index q_idx) { return std::ranges::binary_search(queries, q_idx); };
  CHECK((queries.size() >= 200 && queries.size() < 300));
  CHECK((has(0) && has(5000)));
  CHECK(std::ranges::any_of(queries, [&](Index q_idx) { return q_idx % 128 == 0 && has(q_idx - 1); }));
  CHECK(sample_queries(70, 200).size() == 70);
  CHECK_THROWS_AS(sample_queries(70, 0), InputError);
}

TEST_CASE("a sampled verdict says so, sees its own rows, and sees NaN in any") {
  const Shape shape{.q_len = 1000, .kv_len = 1000, .head_dim = 16, .value_dim = 16};
  const Problem problem = normal_problem(DType::bf16, shape, 1, causal_mask(shape.mask_shape(), Alignment::top_left));
  const Tensor out = make_oracle(problem)->exact().out.to(DType::bf16);
  const std::vector<Index> queries = sample_queries(1000, 100);
  const RowSample sample = RowSample::of(problem, make_oracle, 100).value();
  CHECK_FALSE(RowSample::of(problem, make_oracle, 1000));
  const auto judged = [&] { return sample.judge({}, {out})[0]; };
  const Result honest = judged();
  CHECK(honest.verdict == Verdict::pass);
  CHECK(honest.stats.elements == 16 * std::ssize(queries));
  CHECK(honest.stats.empty_rows == 0);
  CHECK(honest.remarks.at(0).starts_with("Only a seeded sample"));

  Index outside = 0;
  while (std::ranges::binary_search(queries, outside)) ++outside;
  SECTION("a wrong element of the sample") { out.set({0, 0, queries[50], 3}, 2); }
  SECTION("NaN outside it") { out.set({0, 0, outside, 3}, std::nan("")); }
  CHECK(judged().verdict == Verdict::fail);
}

}  // namespace
}  // namespace attnparity::testing
