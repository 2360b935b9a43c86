#include "framework/runs/gate/rules.hpp"

#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <functional>
#include <set>

#include "framework/runs/gate/conditions.hpp"
#include "scenarios/axes.hpp"

namespace attnparity {
namespace {

/// What is learnt of `fails` on one length, from a few sizes and then those that the rules ask for.
std::string learnt(const std::function<bool(Index)>& fails, Index base) {
  const Axis axis{.name = "n", .noun = "n", .sizes = {1}};
  Outcomes outcomes;
  std::set<Index> tried;
  std::vector<Index> sizes{2, 16, 64, 128, 256, 512, base, base + 1024};
  for (Index step = 1; step <= 256; step *= 2) sizes.push_back(base + step);
  std::vector<Rule> rules;
  for (std::size_t before = 1; before != tried.size();) {
    before = tried.size();
    for (const Index size : sizes) {
      if (tried.insert(size).second) (fails(size) ? outcomes.failed : outcomes.passed).push_back({{"n", size}});
    }
    rules = learn_rules({&axis}, outcomes, {});
    for (const Rule& rule : rules)
      std::ranges::copy(sizes_to_try(rule, rules, outcomes, base), std::back_inserter(sizes));
  }
  std::set<std::string> texts;
  for (const Rule& rule : rules) texts.insert(describe(rule));
  std::string text;
  for (const std::string& part : texts) text += (text.empty() ? "" : "; ") + part;
  return text;
}

TEST_CASE("residues, thresholds and single sizes are found exactly") {
  CHECK(learnt([](Index n) { return n % 8 == 5; }, 77) == "n mod 8 = 5");
  CHECK(learnt([](Index n) { return n % 64 != 0; }, 77) == "n mod 64 != 0");
  CHECK(learnt([](Index n) { return n % 128 == 0; }, 384) == "n mod 128 = 0");
  CHECK(learnt([](Index n) { return n % 64 > 32; }, 40) == "n mod 64 from 33 to 63");
  CHECK(learnt([](Index n) { return n > 8192; }, 8200) == "n > 8,192");
  CHECK(learnt([](Index n) { return n >= 1000; }, 1300) == "n >= 1,000");
  CHECK(learnt([](Index n) { return n < 32; }, 5) == "n < 32");
  CHECK(learnt([](Index n) { return n == 96; }, 96) == "n = 96");
  CHECK(learnt([](Index n) { return n > 256 && n % 16 != 0; }, 301) == "n > 256; n mod 16 != 0");
  CHECK(learnt([](Index) { return true; }, 77).empty());
}

TEST_CASE("no two axes share a name") {
  std::set<std::string> names;
  for (const Axis* axis : axes_of_rules(case_axes())) CHECK(names.insert(axis->name).second);
}

}  // namespace
}  // namespace attnparity
