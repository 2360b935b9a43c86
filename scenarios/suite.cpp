#include "scenarios/suite.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <set>

#include "framework/base/core/error.hpp"
#include "framework/base/core/words.hpp"
#include "scenarios/axes.hpp"
#include "scenarios/builtin.hpp"
#include "scenarios/covering_array.hpp"
#include "scenarios/gate_case.hpp"
#include "scenarios/settings.hpp"

namespace attnparity {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::json;

constexpr std::string_view suite_format = "attnparity.suite/1";
constexpr int most_extensions = 8;
constexpr Index most_factors = 16;
constexpr Index default_strength = 3;
constexpr Index most_drawn = 20'000;  // Each takes some tens of kilobytes for each backend.

/// The keys of `patch` replace those of `scenario`; two objects under one key are merged likewise.
Json patched(Json scenario, const Json& patch) {
  scenario.merge_patch(patch);
  return scenario;
}

/// A name goes into commands, patterns and baselines as it is.
std::string read_name(Settings& entry) {
  const std::string name = entry.text("name").value_or("");
  if (!name.empty() && name.find_first_of("*?[\\") == std::string::npos && name.find('\0') == std::string::npos) {
    return name;
  }
  entry.fail("name", fmt::format("a case needs a name without any of * ? [ \\, got '{}'", name));
}

std::vector<Index> count_levels(const std::vector<Settings>& factors, const Settings& entry) {
  if (factors.empty() || std::ssize(factors) > most_factors) {
    entry.fail("factors", fmt::format("factors must be 1 to {} objects, got {}", most_factors, factors.size()));
  }
  std::vector<Index> counts;
  for (const Settings& factor : factors) {
    if (factor.json().empty() || !std::ranges::all_of(factor.json(), &Json::is_object)) {
      entry.fail("factors",
                 fmt::format("factors[{}] must map each level's name to an object of scenario keys", counts.size()));
    }
    counts.push_back(std::ssize(factor.json()));
  }
  return counts;
}

/// The cases of an entry that has factors. Each is named after its levels.
std::vector<Draft> combinations(Settings& entry, Draft common) {
  const std::vector<Settings> factors = entry.objects("factors");
  const std::vector<Index> counts = count_levels(factors, entry);
  const Index strength =
      entry.integer("strength", 1, std::ssize(counts)).value_or(std::min(default_strength, std::ssize(counts)));
  common.scenario.erase("factors");
  common.scenario.erase("strength");
  std::vector<Draft> drafts;
  for (const std::vector<Index>& row : covering_array(counts, strength)) {
    Draft& draft = drafts.emplace_back(common);
    for (std::size_t i = 0; i < row.size(); ++i) {
      const auto level = std::next(factors[i].json().begin(), row[i]);
      draft.name += '/' + level.key();
      draft.scenario.merge_patch(*level);
    }
  }
  return drafts;
}

/// The cases of an entry that has "draw". Each is named after its dtype, as others are, and its number.
std::vector<Draft> draws(Settings& entry, const Draft& common) {
  const Index count = entry.integer("draw", 1, most_drawn).value();
  entry.text("description");
  entry.reject_unknown_keys();
  std::vector<Draft> drafts;
  for (Index i = 0; i < count; ++i) {
    Draft& draft = drafts.emplace_back(drawn_draft(fmt::format("{}/{}", common.name, i), common.source));
    draft.name = fmt::format("{}/{}/{}", common.name, draft.scenario.value("dtype", "bf16"), i);
  }
  return drafts;
}

void exclude(std::vector<Draft>& drafts, Settings& suite) {
  for (const std::string& pattern : suite.names("exclude").value_or(std::vector<std::string>{})) {
    if (std::erase_if(drafts, [&](const Draft& draft) { return matches_case(pattern, draft.name); }) > 0) continue;
    suite.fail("exclude", fmt::format("exclude: no case matches '{}'", pattern));
  }
}

Settings open_suite(const std::string& name_or_path, SuiteFiles& files) {
  if (!files.contains(name_or_path))
    files.emplace(name_or_path, builtin_or_file("suite", builtin_suite_files(), name_or_path));
  Settings suite = Settings::parse(files.at(name_or_path), {}, name_or_path);
  suite.require_format(suite_format);
  suite.text("name");
  suite.text("description");
  return suite;
}

/// A path is taken from the folder of the file that names it.
std::string locate(const std::string& base, const std::string& source) {
  return is_builtin(builtin_suite_files(), base) ? base : (fs::path(source).parent_path() / base).string();
}

std::vector<Draft> read_drafts(const std::string& source, int depth, SuiteFiles& files) {
  Settings suite = open_suite(source, files);
  const auto base = suite.text("extends");
  if (depth > most_extensions) suite.fail("extends", "suites extend one another in a circle, or over 8 deep");
  std::vector<Draft> drafts = base ? read_drafts(locate(*base, source), depth + 1, files) : std::vector<Draft>{};
  const Settings defaults = suite.group("defaults");
  if (defaults.has(Settings::shorthand)) suite.fail("defaults", "defaults must be an object of scenario keys");
  for (Settings& entry : suite.objects("cases")) {
    const Draft draft{read_name(entry), patched(defaults.json(), entry.json()), source};
    const std::vector<Draft> added = entry.has("draw")      ? draws(entry, draft)
                                     : entry.has("factors") ? combinations(entry, draft)
                                                            : std::vector{draft};
    drafts.insert(drafts.end(), added.begin(), added.end());
  }
  exclude(drafts, suite);
  suite.reject_unknown_keys();
  return drafts;
}

std::string searched_name(Index seed, Index number) { return fmt::format("search/{}/{}", seed, number); }

/// The search's own cases, and then those of any search that the patterns name in full.
void add_searched(Suite& suite, const CaseChoice& choice) {
  if (choice.search < 0 || choice.search > most_drawn) {
    throw InputError(fmt::format("search must be from 0 to {}, got {}", most_drawn, choice.search));
  }
  if (choice.seed < 0) throw InputError(fmt::format("seed must be from 0 up, got {}", choice.seed));
  std::set<std::string> names;
  for (const GateCase& item : suite.cases) names.insert(item.name);
  const auto add = [&](const std::string& name, bool is_always_chosen) {
    if (!names.insert(name).second) return;
    suite.cases.push_back(make_case(drawn_draft(name, "search"), choice.overrides));
    suite.cases.back().is_searched = true;
    suite.cases.back().is_always_chosen = is_always_chosen;
  };
  for (Index number = 0; number < choice.search; ++number) add(searched_name(choice.seed, number), true);
  for (const std::string& pattern : choice.patterns) {
    if (is_searched_name(pattern)) add(origin_of(pattern), false);
  }
}

}  // namespace

bool is_searched_name(const std::string& name) {
  const std::vector<std::string> parts = split(origin_of(name), '/');
  const auto number = [&](std::size_t i) { return std::max<Index>(0, to_number<Index>(parts[i]).value_or(0)); };
  return parts.size() == 3 && origin_of(name) == searched_name(number(1), number(2));
}

std::vector<ScenarioInfo> builtin_suites() { return describe_builtins(builtin_suite_files()); }

Suite load_suite(const std::string& name_or_path, const CaseChoice& choice) {
  SuiteFiles files;
  return load_suite(name_or_path, choice, files);
}

Suite load_suite(const std::string& name_or_path, const CaseChoice& choice, SuiteFiles& files) {
  for (const std::string& text : choice.overrides) {
    if (!text.starts_with("backends=")) continue;
    throw InputError(fmt::format("--set {}: the gate's backends are not its cases'; give --backends", text));
  }
  Suite suite{
      open_suite(name_or_path, files).text("name").value_or(fs::path(name_or_path).stem().string()), {}, case_axes()};
  std::vector<std::string> origins(choice.patterns.size());
  std::ranges::transform(choice.patterns, origins.begin(), origin_of);
  std::set<std::string> names;
  for (const Draft& draft : read_drafts(name_or_path, 0, files)) {
    if (!names.insert(draft.name).second) {
      throw InputError(fmt::format("{}: two cases are named '{}'", draft.source, draft.name));
    }
    suite.cases.push_back(
        make_case(draft, is_selected(origins, draft.name) ? choice.overrides : std::vector<std::string>{}));
  }
  if (suite.cases.empty()) throw InputError(name_or_path + ": a suite needs at least one case");
  add_searched(suite, choice);
  return suite;
}

std::string render_suite(const std::vector<GateCase>& cases) {
  std::vector<std::string> lines;
  for (const GateCase& item : cases) {
    nlohmann::ordered_json scenario{{"name", item.name}};
    scenario.update(nlohmann::ordered_json::parse(item.definition));
    lines.push_back(scenario.dump());
  }
  return fmt::format("{{\"format\": \"{}\", \"cases\": [\n{}\n]}}\n", suite_format, fmt::join(lines, ",\n"));
}

}  // namespace attnparity
