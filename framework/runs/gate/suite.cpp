#include "framework/runs/gate/suite.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <fnmatch.h>

#include <algorithm>
#include <set>

#include "framework/base/core/error.hpp"
#include "framework/base/core/words.hpp"

namespace attnparity::inline runs {
namespace {

/// 0 for anything but a whole number.
int whole_number(const std::string& text) { return to_number<int>(text).value_or(0); }

Level parse_level(const std::string& text, const Axis& axis) {
  if (axis.is_size() && whole_number(text) > 0) return Index{whole_number(text)};
  if (std::ranges::count(axis.kinds, text, &Axis::Kind::name) > 0) return text;
  throw InputError(fmt::format("{} cannot be '{}'", axis.name, text));
}

Traits parse_changes(const std::string& text, const std::vector<Axis>& axes) {
  Traits changes;
  for (const std::string& change : split(text, ',')) {
    const std::vector<std::string> sides = split(change, '=');
    const auto axis = std::ranges::find(axes, sides.front(), &Axis::name);
    if (sides.size() != 2 || axis == axes.end()) throw InputError(fmt::format("'{}' sets no axis", change));
    changes[axis->name] = parse_level(sides.back(), *axis);
  }
  return changes;
}

}  // namespace

GateCase fitted_case(const GateCase& origin, const Traits& changes) {
  std::vector<std::string> parts;
  for (const auto& [axis, level] : changes) parts.push_back(fmt::format("{}={}", axis, level_text(level)));
  GateCase fitted = origin.changed(changes);
  fitted.name = fmt::format("{}{}{}", origin.name, fitted_marker, fmt::join(parts, ","));
  fitted.may_be_fitted = false;
  fitted.is_searched = origin.is_searched;
  return fitted;
}

GateCase fitted_case_named(const std::string& name, const GateCase& origin, const std::vector<Axis>& axes) {
  try {
    return fitted_case(origin, parse_changes(name.substr(origin.name.size() + fitted_marker.size()), axes));
  } catch (const InputError& error) {
    throw InputError(fmt::format("case '{}': {}", name, error.what()));
  }
}

bool matches_case(const std::string& pattern, const std::string& name) {
  return pattern == name || ::fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
}

bool is_selected(const std::vector<std::string>& patterns, const std::string& name) {
  return patterns.empty() ||
         std::ranges::any_of(patterns, [&](const std::string& pattern) { return matches_case(pattern, name); });
}

std::vector<GateCase> select_cases(const Suite& suite, const std::vector<std::string>& patterns) {
  const std::set<std::string> names(patterns.begin(), patterns.end());
  std::vector<GateCase> selected;
  for (const GateCase& item : suite.cases) {
    if (item.is_always_chosen || is_selected(patterns, item.name)) {
      selected.push_back(item);
      if (!item.is_always_chosen && !patterns.empty()) selected.back().may_be_fitted = false;
    }
    for (const std::string& name : names) {
      if (name.starts_with(item.name + std::string(fitted_marker)) && item.changed) {
        selected.push_back(fitted_case_named(name, item, suite.axes));
      }
    }
  }
  for (const std::string& pattern : patterns) {
    if (std::ranges::any_of(selected, [&](const GateCase& item) { return matches_case(pattern, item.name); })) continue;
    throw InputError(fmt::format("the suite {} has no case '{}'; gate --print lists them", suite.name, pattern));
  }
  return selected;
}

Shard parse_shard(const std::string& text) {
  const std::vector<std::string> parts = split(text, '/');
  if (parts.size() == 2) {
    const Shard shard{whole_number(parts[0]), whole_number(parts[1])};
    if (shard.index >= 1 && shard.index <= shard.count) return shard;
  }
  throw InputError(fmt::format("a shard must be I/N with I from 1 to N, such as 2/4, got '{}'", text));
}

}  // namespace attnparity::inline runs
