#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <cmath>
#include <set>

#include "framework/call/mask/bands.hpp"
#include "framework/call/storage/pages.hpp"
#include "scenarios/scenario.hpp"

namespace attnparity {
namespace {

using Catch::Matchers::ContainsSubstring;

Problem paged(const std::vector<std::string>& overrides) {
  return make_problem(parse_scenario(
      R"({"batch": 3, "heads": 2, "q_len": 2, "kv_len": 100, "kv_lengths": [100, 49, 96], "head_dim": 8, "page_size": 48})",
      overrides));
}

Index page_of(const Problem& problem, Index b, Index column) {
  return static_cast<Index>(problem.stored().storage.block_table.value().at({b, column}));
}

TEST_CASE("pages hold the same keys however hostile their order") {
  const Problem ordered = paged({"pages=ordered"});
  for (const char* kind : {"pages=shuffled", "pages=nan", "pages=far"}) {
    const Problem problem = paged({kind});
    CHECK(bit_identical(problem.k(), ordered.k()));
    CHECK(bit_identical(problem.v(), ordered.v()));
    CHECK(problem.stored().storage.block_table.value().shape() == Dims{3, 3});
  }
}

TEST_CASE("what a kernel must not read is spoilt") {
  const auto after_last_key = [](const Problem& problem) { return problem.stored().v.at({page_of(problem, 1, 1), 1}); };
  CHECK(after_last_key(paged({})) == 96);
  CHECK(std::isnan(after_last_key(paged({"pages=nan"}))));
  CHECK(std::isnan(after_last_key(paged({"pages=nan", "cache_dtype=e4m3"}))));
  CHECK(std::ranges::count_if(paged({}).stored().k.values(), [](double x) { return std::isnan(x); }) ==
        Index{3} * 48 * 2 * 8);

  const Problem shared = paged({"pages=shared"});
  CHECK(std::set{page_of(shared, 0, 0), page_of(shared, 1, 0), page_of(shared, 2, 0)}.size() == 1);
  const Problem far = paged({"pages=far"});
  const std::vector<Index> live = live_pages(far.resolved());
  CHECK(live.size() == 7);
  CHECK(far.stored().k.offset_elems({live.back()}) >= Index{1} << 31);
}

TEST_CASE("drawn lengths have the edges, and each sequence its own diagonal") {
  const Problem problem = make_problem(parse_scenario(
      R"({"batch": 6, "q_len": 9, "kv_len": 200, "packed": true, "page_size": 16, "lengths": "empty",
          "mask": {"preset": "sliding-window", "window": 5}})"));
  const Lengths& lengths = *problem.shape().lengths;
  CHECK(std::ranges::count(lengths.queries, 0) == 1);
  CHECK(std::ranges::count(lengths.keys, 0) == 1);
  CHECK(std::ranges::any_of(lengths.keys, [](Index keys) { return keys % 16 == 1; }));
  const std::vector<Band> bands = bands_of(problem.mask());
  REQUIRE(bands.size() == 1);
  CHECK(std::tuple(bands[0].alignment, bands[0].window.left, bands[0].window.right) ==
        std::tuple(Alignment::bottom_right, 4, 0));
}

TEST_CASE("storage that cannot be is refused by its key") {
  CHECK_THROWS_WITH(paged({"kv_lengths=[1,101,2]"}),
                    ContainsSubstring("kv_lengths[1] must be from 0 to kv_len (100), got 101"));
  CHECK_THROWS_WITH(paged({"q_lengths=[1,2,2]"}), ContainsSubstring("q_lengths needs packed"));
  CHECK_THROWS_WITH(paged({"gradients=true"}), ContainsSubstring("has no gradients"));
  CHECK_THROWS_WITH(paged({"quantised_q=true"}), ContainsSubstring("needs cache_dtype"));
}

}  // namespace
}  // namespace attnparity
