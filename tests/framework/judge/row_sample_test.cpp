#include "framework/judge/row_sample.hpp"

#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <cmath>

#include "framework/base/core/error.hpp"
#include "framework/call/mask/presets.hpp"
#include "framework/judge/judge.hpp"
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
  const auto judged = [&](Index rows = 100) {
    return judge_outputs(*make_oracle(problem), {}, {out}, {.sample_rows = rows})[0];
  };
  CHECK_FALSE(judged(1000).has(RemarkTag::row_sample));
  const Result honest = judged();
  CHECK(honest.verdict == Verdict::pass);
  CHECK(honest.stats.elements == 16 * std::ssize(queries));
  CHECK(honest.stats.empty_rows == 0);
  CHECK(honest.remarks.at(0).tag == RemarkTag::row_sample);
  CHECK(honest.remarks.at(0).figures.at("judged_rows") == std::ssize(queries));

  Index outside = 0;
  while (std::ranges::binary_search(queries, outside)) ++outside;
  SECTION("a wrong element of the sample") { out.set({0, 0, queries[50], 3}, 2); }
  SECTION("NaN outside it") { out.set({0, 0, outside, 3}, std::nan("")); }
  CHECK(judged().verdict == Verdict::fail);
}

/// A backward call whose first 300 queries see no key, with right results.
struct SampledCall {
  static constexpr Index first_live = 300;
  Shape shape{.q_heads = 2, .kv_heads = 2, .q_len = 700, .kv_len = 400, .head_dim = 8, .value_dim = 8};
  Problem problem = normal_problem(DType::fp32, shape, 1, causal_mask(shape.mask_shape(), Alignment::bottom_right))
                        .with_dout(normal_tensor(DType::fp32, shape.out_dims(), 2));
  Outputs outputs = exact();

  Outputs exact() const {
    const auto oracle = make_oracle(problem);
    const auto rounded = [](const std::optional<Tensor>& tensor) { return tensor.value().to(DType::fp32); };
    const Gradients& gradients = oracle->exact_gradients();
    return {rounded(oracle->exact().out),
            rounded(oracle->exact().lse),
            {rounded(gradients.dq), rounded(gradients.dk), rounded(gradients.dv)}};
  }

  /// The first letter of the verdicts of out, lse, dq, dk and dv, on the first and last run of queries.
  std::string verdicts() const {
    std::string letters;
    for (const Result& result : judge_outputs(*make_oracle(problem), {}, outputs, {.sample_rows = 1})) {
      letters += std::string_view("pfiuc").at(static_cast<std::size_t>(result.verdict));
    }
    return letters;
  }
};

TEST_CASE_METHOD(SampledCall, "with finite inputs, NaN and infinity outside a sample fail in every tensor") {
  REQUIRE(outputs.lse.value().at({0, 0, first_live - 1}) == -infinity);
  CHECK(verdicts() == "pppuu");
  outputs.lse.value().set({0, 1, first_live}, GENERATE(std::nan(""), infinity, -infinity));
  CHECK(verdicts() == "pfpuu");
  outputs.gradients.dk.value().set({0, 1, 399, 7}, NAN);
  CHECK(verdicts() == "pfpfu");
  outputs.gradients.dq.value().set({0, 1, 100, 0}, NAN);
  outputs.gradients.dv.value().set({0, 0, 0, 0}, infinity);
  CHECK(verdicts() == "pffff");
}

TEST_CASE_METHOD(SampledCall, "NaN that the inputs explain is inconclusive on a sample, in however many rows") {
  SECTION("one row") { problem.q().set({0, 0, 500, 0}, NAN); }
  SECTION("more rows than are added") { problem.k().set({0, 0, 10, 0}, NAN); }
  outputs = exact();
  CHECK(verdicts() == "iiiii");
  outputs.out.set({0, 0, first_live + 1, 0}, NAN);
  CHECK(verdicts().front() == 'f');
}

}  // namespace
}  // namespace attnparity::testing
