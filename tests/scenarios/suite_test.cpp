#include "scenarios/suite.hpp"

#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <set>

#include "framework/base/core/file.hpp"
#include "framework/base/core/words.hpp"
#include "framework/runs/gate/measurement.hpp"
#include "tests/support/temporary_folder.hpp"

namespace attnparity {
namespace {

using Catch::Matchers::ContainsSubstring;
using Names = std::vector<std::string>;

Names names_of(const std::vector<GateCase>& cases) {
  Names names(cases.size());
  std::ranges::transform(cases, names.begin(), &GateCase::name);
  return names;
}

/// Whether any three levels of different factors meet in the name of some case of the group.
bool covers_triples(const Suite& suite, const std::string& group) {
  std::vector<Names> rows;
  for (const GateCase& item : select_cases(suite, {group + "/*"})) rows.push_back(split(item.name, '/'));
  const auto distinct = [&](std::size_t a, std::size_t b, std::size_t c) {
    std::set<std::string> seen;
    for (const Names& row : rows) seen.insert(row[a] + '/' + row[b] + '/' + row[c]);
    return seen.size();
  };
  for (std::size_t a = 1; a < rows[0].size(); ++a) {
    for (std::size_t b = 1; b < a; ++b) {
      for (std::size_t c = 1; c < b; ++c) {
        if (distinct(a, b, c) != distinct(a, a, a) * distinct(b, b, b) * distinct(c, c, c)) return false;
      }
    }
  }
  return true;
}

TEST_CASE("the built-in suites cover every three conditions, and full holds quick") {
  const Suite quick = load_suite("quick");
  const Suite full = load_suite("full");
  CHECK(covers_triples(quick, "mixed"));
  CHECK(covers_triples(full, "wide"));
  CHECK(select_cases(quick, {"plain/bf16/d64/causal/*"}).size() == 6);
  CHECK(std::equal(quick.cases.begin(), quick.cases.end(), full.cases.begin(),
                   [](const GateCase& a, const GateCase& b) { return a.definition == b.definition; }));
  Suite thinned = quick;
  std::erase_if(thinned.cases, [](const GateCase& item) { return item.name.starts_with("mixed/window/decode/bias"); });
  CHECK_FALSE(covers_triples(thinned, "mixed"));
}

TEST_CASE("a suite extends another, and its printed copy has the same cases") {
  const testing::TemporaryFolder folder;
  write_file_atomically(folder / "base.json", R"({"extends": "quick", "exclude": ["*/*", "[a-c]*", "[e-z]*"]})");
  write_file_atomically(folder / "mine.json", R"({"extends": "base.json", "defaults": {"seq_len": 5, "heads": 1},
    "cases": [{"name": "drop", "dropout": 0.1},
              {"name": "grid", "heads": 3, "factors": [{"a": {"batch": 2}, "b": {}}, {"x": {"head_dim": 8}}]}]})");
  const Suite suite = load_suite(folder / "mine.json");
  CHECK(suite.name == "mine");
  REQUIRE(names_of(suite.cases) == Names{"dim-256", "dim-33", "drop", "grid/a/x", "grid/b/x"});
  CHECK(suite.cases[2].make_problem().describe() == "bf16 1x1x5x64, dropout 0.1");
  CHECK(suite.cases[3].make_problem().describe() == "bf16 2x3x5x8");
  CHECK(load_suite(folder / "mine.json", {.overrides = {"dtype=fp16"}}).cases[4].make_problem().describe() ==
        "fp16 1x3x5x8");

  write_file_atomically(folder / "copy.json", render_suite(suite.cases));
  CHECK(std::ranges::equal(load_suite(folder / "copy.json").cases, suite.cases, {}, &GateCase::definition,
                           &GateCase::definition));
}

TEST_CASE("what a name draws never changes, since baselines hold it") {
  const Suite suite = load_suite("quick", {.search = 100, .seed = 7});  // Its cases join any choice.
  CHECK(stable_hash(render_suite(select_cases(suite, {"drawn/*", "far/*"}))) == "18f8a013cce1d409");
}

TEST_CASE("a searched case is the same alone, and its inputs can be drawn") {
  const std::vector<GateCase> searched = select_cases(load_suite("quick", {.search = 150, .seed = 3}), {"search/*"});
  REQUIRE(searched.size() == 150);
  for (const GateCase& item : searched) {
    CHECK_NOTHROW(item.make_problem());
    if (item.make_earlier) CHECK_NOTHROW(item.make_earlier());
  }
  const Names name{"search/3/141"};
  CHECK(select_cases(load_suite("quick", {.patterns = name}), name).at(0).definition == searched[141].definition);
  CHECK(load_suite("quick", {.search = 1, .seed = 4}).cases.back().traits != searched[0].traits);
}

TEST_CASE("a case that is put at a level is found there, and keeps its other levels") {
  const Suite suite = load_suite("quick");
  const GateCase item = select_cases(suite, {"window-on-a-cache"}).front();
  for (const Axis& axis : suite.axes) {
    for (const Level& level : axis.levels()) {
      Traits expected = item.traits;
      expected[axis.name] = level;
      const GateCase changed = item.changed({{axis.name, level}});
      if (!changed.traits.contains("window")) expected.erase("window");
      INFO(axis.name << " " << level_text(level));
      CHECK(changed.traits == expected);
      CHECK_NOTHROW(changed.make_problem());
    }
  }
}

TEST_CASE("a malformed suite is refused, with the place") {
  const testing::TemporaryFolder folder;
  for (const auto& [text, message] : std::vector<std::pair<std::string, std::string>>{
           {"{}", "at least one case"},
           {R"({"format": "attnparity.suite/2"})", "format must be"},
           {R"({"case": []})", "did you mean 'cases'"},
           {R"({"cases": [3]})", "cases must be a list of objects"},
           {R"({"cases": [{"name": "a*"}]})", "a name without"},
           {R"({"cases": [{"name": "a"}, {"name": "a"}]})", "two cases are named 'a'"},
           {R"({"cases": [{"name": "a", "head": 2}]})", "case 'a': unknown key 'head'"},
           {R"({"cases": [{"name": "a", "layers": 2}]})", "layers must be 1"},
           {R"({"cases": [{"name": "a", "factors": [{}]}]})", "factors[0] must map"},
           {R"({"cases": [{"name": "a", "factors": [{"x": {}}], "strength": 2}]})", "strength must be"},
           {R"({"cases": [{"name": "a", "draw": 2, "dtype": "fp16"}]})", "unknown key 'cases[0].dtype'"},
           {R"({"cases": [{"name": "a", "after": "lunch"}]})", "'lunch'"},
           {R"({"cases": [{"name": "a", "required": false, "head": 2}]})", "unknown key 'head'"},
           {R"({"extends": "quick", "exclude": ["nothing"]})", "no case matches 'nothing'"},
           {R"({"extends": "suite.json"})", "in a circle"}}) {
    write_file_atomically(folder / "suite.json", text);
    CHECK_THROWS_WITH(load_suite(folder / "suite.json"), ContainsSubstring(message));
  }
}

}  // namespace
}  // namespace attnparity
