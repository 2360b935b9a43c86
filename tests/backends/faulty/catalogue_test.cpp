#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "backends/faulty/faulty_backends.hpp"
#include "framework/harness/trial.hpp"
#include "reference/reference.hpp"
#include "scenarios/scenario.hpp"

namespace attnparity {
namespace {

using Catch::Matchers::ContainsSubstring;
using Overrides = std::vector<std::string>;

Problem problem_of(const Overrides& overrides) { return make_problem(parse_scenario("{}", overrides)); }

Index count_verdicts(Backend& backend, Oracle& oracle, Verdict verdict) {
  return std::ranges::count(run_trial(backend, oracle, {}).results, verdict, &Result::verdict);
}

TEST_CASE("every variant fails where it says it shows, and the honest twin passes there") {
  const auto twin = make_honest_twin();
  for (const Fault& fault : fault_catalogue()) {
    for (const FaultVariant& variant : fault.variants) {
      CAPTURE(fault.id, variant.name);
      CHECK(!variant.shows_on.empty());
      for (const Overrides& overrides : variant.shows_on) {
        CAPTURE(overrides);
        const auto oracle = make_oracle(problem_of(overrides));
        CHECK(count_verdicts(*make_faulty_backend(fault.id + "/" + variant.name), *oracle, Verdict::fail) > 0);
        CHECK(count_verdicts(*twin, *oracle, Verdict::pass) == 2);
      }
    }
  }
}

TEST_CASE("a fault's id gives its first variant, and an unknown name is refused") {
  const Problem problem = problem_of({"seq_len=20"});
  const auto backend = make_faulty_backend("wrong-scale");
  CHECK(backend->name() == "faulty:wrong-scale");
  CHECK(bit_identical(backend->run(problem).out, make_faulty_backend("wrong-scale/one")->run(problem).out));
  CHECK_THROWS_WITH(make_faulty_backend("wrong-scales"), ContainsSubstring("unknown fault 'wrong-scales'"));
  CHECK_THROWS_WITH(make_faulty_backend("wrong-scale/"), ContainsSubstring("unknown wrong-scale variant ''"));
}

}  // namespace
}  // namespace attnparity
