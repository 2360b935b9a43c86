#include "scenarios/gate_case.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <map>

#include "framework/base/core/error.hpp"
#include "framework/base/core/random.hpp"
#include "framework/call/backend/features.hpp"
#include "scenarios/axes.hpp"
#include "scenarios/builtin.hpp"
#include "scenarios/draw.hpp"
#include "scenarios/scenario.hpp"
#include "scenarios/settings.hpp"

namespace attnparity {
namespace {

Traits read_traits(Settings settings) { return traits_of(settings.json(), read_shape(settings)); }

Features read_features(Settings& settings) {
  const Features known = all_features();
  const std::vector<std::string> names = settings.names("only_with").value_or(std::vector<std::string>{});
  for (const std::string& name : names) {
    if (!known.contains(name))
      settings.fail("only_with", unknown_name_message("only_with", name, {known.begin(), known.end()}));
  }
  return {names.begin(), names.end()};
}

bool has_earlier_call(Settings& settings) {
  std::map<std::string, bool> by_kind;
  for (const Axis::Kind& kind : axis_named(case_axes(), "after").kinds) by_kind[kind.name] = kind.name != "none";
  return settings.choice("after", by_kind).value_or(false);
}

std::string place_of(const Draft& draft) { return fmt::format("{}: case '{}'", draft.source, draft.name); }

Draft changed_draft(Draft draft, const Traits& changes) {
  const Traits own = read_traits(Settings::parse(draft.scenario.dump(), {}, place_of(draft)));
  draft.scenario = at_levels(draft.scenario, own, changes);
  return draft;
}

GateCase changed_case(const Draft& draft, const Traits& changes, const std::vector<std::string>& overrides);

/// Reads only what the gate needs before it runs the case.
GateCase unchecked_case(Draft draft, const std::vector<std::string>& overrides) {
  const std::string source = place_of(draft);
  const bool is_ours = draft.is_drawn || is_builtin(builtin_suite_files(), draft.source);
  Settings settings = Settings::parse(draft.scenario.dump(), overrides, source);
  const bool is_required = settings.flag("required").value_or(true);
  if (is_ours && !is_required && !overrides.empty()) {
    keep_finite(draft.scenario, read_traits(settings));
    settings = Settings::parse(draft.scenario.dump(), overrides, source);
  }
  const std::string text = draft.scenario.dump();
  GateCase item{.name = draft.name,
                .definition = fmt::format("{}{}", text, fmt::join(overrides, "\n")),
                .make_problem = [=] { return make_problem(parse_scenario(text, overrides, source)); },
                .only_with = read_features(settings),
                .is_required = is_required,
                .may_be_fitted = is_ours,
                .has_causal_beside_mask = settings.flag("causal_beside_mask").value_or(false),
                .traits = read_traits(settings),
                .changed = [=](const Traits& changes) { return changed_case(draft, changes, overrides); }};
  if (!has_earlier_call(settings)) return item;
  item.make_earlier = [=, changes = changes_of_earlier_call(item.traits)] {
    Scenario earlier = parse_scenario(changed_draft(draft, changes).scenario.dump(), overrides, source);
    ++earlier.seed;
    return make_problem(earlier);
  };
  return item;
}

/// A size past a scenario's limits makes it unsupported.
GateCase changed_case(const Draft& draft, const Traits& changes, const std::vector<std::string>& overrides) {
  try {
    Draft changed = changed_draft(draft, changes);
    changed.scenario["required"] = false;
    return unchecked_case(changed, overrides);
  } catch (const InputError& error) {
    GateCase item = unchecked_case(draft, overrides);
    for (const auto& [axis, level] : changes) item.traits[axis] = level;
    item.unsupported = error.what();
    return item;
  }
}

}  // namespace

Draft drawn_draft(const std::string& name, const std::string& source) {
  return changed_draft({name, {{"required", false}}, source, /*is_drawn=*/true}, draw_traits(name));
}

GateCase make_case(Draft draft, const std::vector<std::string>& overrides) {
  draft.scenario["name"] = draft.name;
  draft.scenario.erase("description");
  // From the name, so that no two cases share inputs, and a new case changes no other.
  if (!draft.scenario.contains("seed")) draft.scenario["seed"] = Random(0).stream(draft.name).below(0, 1'000'000);
  if (draft.is_drawn) return unchecked_case(draft, overrides);
  const bool is_required = draft.scenario.value("required", nlohmann::json()) != false;
  const Scenario scenario =
      parse_scenario(draft.scenario.dump(), is_required ? overrides : std::vector<std::string>{}, place_of(draft));
  if (scenario.layers > 1) throw InputError(place_of(draft) + ": a case is one call, so layers must be 1");
  return unchecked_case(draft, overrides);
}

}  // namespace attnparity
