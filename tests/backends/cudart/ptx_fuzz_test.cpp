#include <catch2/catch_test_macros.hpp>
#include <map>

#include "framework/base/io/mapped_file.hpp"
#include "tools/fuzz/ptx.hpp"

namespace attnparity::fuzz {
namespace {

TEST_CASE("no change to a kernel's PTX harms the process") {
  const std::string seed(map_file(SEED_PTX).view);
  REQUIRE(run_ptx(seed) == Outcome::finished);
  std::map<Outcome, int> counts;
  for (int trial = 0; trial < 1500; ++trial) {
    std::string text = seed;
    for (int change = 0; change <= trial % 3; ++change) text = with_other_token(text, Random(trial).stream(change));
    CAPTURE(trial);
    ++counts[run_ptx(text)];
  }
  for (const Outcome outcome : {Outcome::malformed, Outcome::unsupported, Outcome::fault, Outcome::finished}) {
    CHECK(counts[outcome] >= 10);
  }
}

}  // namespace
}  // namespace attnparity::fuzz
