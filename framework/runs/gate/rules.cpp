#include "framework/runs/gate/rules.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <cstdint>
#include <functional>
#include <tuple>

#include "framework/base/core/words.hpp"

namespace attnparity::inline runs {
namespace {

using Form = Rule::Form;

constexpr Index largest_modulus = 256;
/// More sizes than this are no rule, only a list of what was tried.
constexpr std::size_t most_listed_sizes = 3;

bool is_power_of_two(Index size) { return std::has_single_bit(static_cast<std::uint64_t>(size)); }

std::set<Level> levels_on(const Axis& axis, const std::vector<Traits>& cases) {
  std::set<Level> levels;
  for (const Traits& traits : cases) {
    if (traits.contains(axis.name)) levels.insert(traits.at(axis.name));
  }
  return levels;
}

/// Where more kinds fail than pass, a kind that was not tried is taken to fail too.
Rule kind_rule(const Axis& axis, const std::set<Level>& failing, std::set<Level> passing) {
  std::erase_if(passing, [&](const Level& level) { return failing.contains(level); });
  if (axis.is_graded && failing != std::set{axis.plain()}) {
    passing = failing.contains(axis.plain()) ? std::set<Level>{} : std::set{axis.plain()};
  }
  Rule rule{&axis, Form::kinds, failing};
  const bool is_off_or_on = axis.is_graded || axis.kinds.size() == 2;
  if (failing.size() <= passing.size() && !(is_off_or_on && passing == std::set{axis.plain()})) return rule;
  for (const Level& level : axis.levels()) rule.levels.insert(level);
  rule.levels.insert(other_kind);
  for (const Level& level : passing) rule.levels.erase(level);
  return rule;
}

/// A residue says something only if failures lie in two of its periods.
void add_residue_rules(const Axis& axis, const std::vector<Index>& failing, std::vector<Rule>& rules) {
  for (Index modulus = 2; modulus <= largest_modulus; modulus *= 2) {
    if (failing.front() / modulus == failing.back() / modulus) break;
    const auto [least, most] = std::ranges::minmax(failing, {}, [&](Index size) { return size % modulus; });
    rules.push_back({&axis, Form::residue, {}, least % modulus, most % modulus, modulus});
  }
}

/// The narrowest rule of each form that admits every failure.
std::vector<Rule> candidates(const Axis& axis, const Outcomes& experiments) {
  if (!std::ranges::all_of(experiments.failed, [&](const Traits& of) { return of.contains(axis.name); })) return {};
  const std::set<Level> levels = levels_on(axis, experiments.failed);
  if (!axis.is_size()) return {kind_rule(axis, levels, levels_on(axis, experiments.passed))};
  std::vector<Index> sizes;
  sizes.reserve(levels.size());
  for (const Level& level : levels) sizes.push_back(std::get<Index>(level));
  std::vector<Rule> rules{{.axis = &axis, .form = Form::at_least, .least = sizes.front()}};
  if (axis.is_of_data) return rules;
  rules.push_back({.axis = &axis, .form = Form::at_most, .most = sizes.back()});
  if (sizes.size() <= most_listed_sizes) rules.push_back({&axis, Form::sizes, levels});
  add_residue_rules(axis, sizes, rules);
  if (std::ranges::all_of(sizes, is_power_of_two)) rules.push_back({&axis, Form::power_of_two});
  if (std::ranges::none_of(sizes, is_power_of_two)) rules.push_back({&axis, Form::no_power_of_two});
  // A kernel may be built for a few head sizes, and break on the rest.
  std::set<Level> passing = levels_on(axis, experiments.passed);
  std::erase_if(passing, [&](const Level& level) { return levels.contains(level); });
  const auto is_usual = [&](const Level& level) { return std::ranges::count(axis.sizes, std::get<Index>(level)) > 0; };
  if (axis.step > 1 && 2 * passing.size() < levels.size() && std::ranges::all_of(passing, is_usual))
    rules.push_back({&axis, Form::other_sizes, passing});
  return rules;
}

Index count_ruled_out(const Rule& rule, const std::vector<Rule>& chosen, const std::vector<Traits>& cases) {
  return std::ranges::count_if(cases, [&](const Traits& of) { return !rule.admits(of) && admit(chosen, of); });
}

/// Whether it admits the plain kind and three in four of all. The few others hide the fault, as a mask hides a wrong
/// key.
bool only_excepts(const Rule& rule) {
  return rule.form == Form::kinds && rule.levels.contains(rule.axis->plain()) &&
         4 * (rule.levels.size() - rule.levels.count(other_kind)) >= 3 * rule.axis->kinds.size();
}

/// It may only repeat what was tried.
bool is_a_list(const Rule& rule) {
  return rule.form == Form::other_sizes || (rule.form == Form::sizes && rule.levels.size() > 1);
}

std::vector<Rule> without(std::vector<Rule> rules, std::ptrdiff_t place) {
  rules.erase(rules.begin() + place);
  return rules;
}

std::string any_of_kinds(const Axis& axis, const std::set<Level>& levels, bool admitted) {
  std::vector<std::string> words;
  for (const Axis::Kind& kind : axis.kinds) {
    if (levels.contains(kind.name) == admitted) words.push_back(kind.words);
  }
  return fmt::format("{}", fmt::join(words, " or "));
}

std::string describe_kinds(const Rule& rule) {
  const Axis& axis = *rule.axis;
  const std::size_t admitted = rule.levels.size() - rule.levels.count(other_kind);
  const std::size_t excluded = axis.kinds.size() - admitted;
  const bool is_unplain = !rule.levels.contains(axis.plain()) && !axis.unplain.empty();
  if (is_unplain && (excluded == 1 || admitted == 0)) return axis.unplain;
  if (admitted <= std::max<std::size_t>(excluded, 2)) return any_of_kinds(axis, rule.levels, true);
  if (!is_unplain) return "anything but " + any_of_kinds(axis, rule.levels, false);
  std::set<Level> with_plain = rule.levels;
  with_plain.insert(axis.plain());
  return fmt::format("{} (but not {})", axis.unplain, any_of_kinds(axis, with_plain, false));
}

std::string describe_residue(const Rule& rule) {
  const std::string residue = fmt::format("{} mod {}", rule.axis->noun, rule.modulus);
  if (rule.least == rule.most) return fmt::format("{} = {}", residue, rule.least);
  if (rule.least == 1 && rule.most == rule.modulus - 1) return residue + " != 0";
  return fmt::format("{} from {} to {}", residue, rule.least, rule.most);
}

/// Whether `size` is a round number beside `bound`: "> 128" reads better than ">= 129".
bool is_rounder(Index size, Index bound) {
  return std::countr_zero(static_cast<std::uint64_t>(size)) > std::countr_zero(static_cast<std::uint64_t>(bound)) ||
         size == 1;
}

}  // namespace

bool Rule::admits(const Level& level) const {
  if (form == Form::kinds || form == Form::sizes) return levels.contains(level);
  if (form == Form::other_sizes) return !levels.contains(level);
  const Index size = std::get<Index>(level);
  if (form == Form::at_least) return size >= least;
  if (form == Form::at_most) return size <= most;
  if (form == Form::residue) return least <= size % modulus && size % modulus <= most;
  return is_power_of_two(size) == (form == Form::power_of_two);
}

bool Rule::admits(const Traits& traits) const {
  const auto level = traits.find(axis->name);
  return level != traits.end() && admits(level->second);
}

bool admit(const std::vector<Rule>& rules, const Traits& traits) {
  return std::ranges::all_of(rules, [&](const Rule& rule) { return rule.admits(traits); });
}

std::vector<Rule> learn_rules(const std::vector<const Axis*>& axes, const Outcomes& experiments, const Outcomes& run) {
  std::vector<Rule> pool;
  for (const Axis* axis : axes) std::ranges::move(candidates(*axis, experiments), std::back_inserter(pool));
  std::vector<Rule> chosen;
  while (!pool.empty()) {
    std::vector<Index> gains(pool.size());
    std::ranges::transform(pool, gains.begin(),
                           [&](const Rule& rule) { return count_ruled_out(rule, chosen, experiments.passed); });
    const Index most = std::ranges::max(gains);
    if (most == 0) break;
    std::vector<std::tuple<Index, bool, Index, Form, std::size_t>> ranks;
    for (std::size_t i = 0; i < pool.size(); ++i) {
      if (gains[i] < most) continue;
      ranks.emplace_back(count_ruled_out(pool[i], chosen, run.failed), is_a_list(pool[i]),
                         -count_ruled_out(pool[i], chosen, run.passed), pool[i].form, i);
    }
    const Rule best = chosen.emplace_back(pool[std::get<std::size_t>(std::ranges::min(ranks))]);
    // A second residue of one size would only trace where the fault is too faint to show.
    std::erase_if(pool, [&](const Rule& of) {
      return best.form == Form::residue && of.form == best.form && of.axis == best.axis;
    });
  }
  for (Index i = 0; i < std::ssize(chosen); ++i) {
    if (count_ruled_out(chosen[i], without(chosen, i), experiments.passed) == 0) chosen = without(chosen, i--);
  }
  std::erase_if(chosen, only_excepts);
  std::ranges::stable_sort(chosen, {}, [&](const Rule& rule) { return std::ranges::find(axes, rule.axis); });
  return chosen;
}

std::vector<Index> sizes_to_try(const Rule& rule, const std::vector<Rule>& rules, const Outcomes& experiments,
                                Index base) {
  const Axis& axis = *rule.axis;
  const std::vector<Rule> others = without(rules, &rule - rules.data());
  std::set<Index> passing;  // Of the passes that this rule alone explains.
  for (const Traits& traits : experiments.passed) {
    if (traits.contains(axis.name) && !rule.admits(traits) && admit(others, traits)) {
      passing.insert(size_on(traits, axis.name) % (rule.form == Form::residue ? rule.modulus : Index{1} << 62));
    }
  }
  const auto is_useful = [&](Index size) {
    return size > 0 && std::ranges::all_of(others, [&](const Rule& of) { return of.axis != &axis || of.admits(size); });
  };
  std::vector<Index> sizes;
  const Index origin = rule.form == Form::residue ? base - base % rule.modulus : 0;
  const auto bisect = [&](Index low, Index high) {
    std::vector<Index> between;
    for (Index size = round_up(origin + low + 1, axis.step); size < origin + high; size += axis.step) {
      if (is_useful(size)) between.push_back(size);
    }
    if (!between.empty()) sizes.push_back(between[between.size() / 2]);
  };
  const auto below = passing.lower_bound(rule.least);
  const auto above = passing.upper_bound(rule.most);
  if (rule.form == Form::at_least && below != passing.begin()) bisect(*std::prev(below), rule.least);
  if (rule.form == Form::at_most && above != passing.end()) bisect(rule.most, *above);
  if (rule.form == Form::residue) {
    bisect(below == passing.begin() ? -1 : *std::prev(below), rule.least);
    bisect(rule.most, above == passing.end() ? rule.modulus : *above);
    // A longer period, or no period at all, shows in the next ones.
    for (const Index period : {1, 2}) {
      for (const Index residue : {rule.least - 1, rule.most + 1})
        sizes.push_back(origin + period * rule.modulus + residue);
    }
  }
  if (rule.form == Form::sizes) {
    for (const Level& level : rule.levels) {
      for (const Index step : {-axis.step, axis.step}) sizes.push_back(std::get<Index>(level) + step);
    }
  }
  // Powers of two are also the multiples of every tile, and these are too.
  for (Index size = 3; rule.form == Form::no_power_of_two && size < 2 * base; size *= 2) sizes.push_back(size);
  std::erase_if(sizes, std::not_fn(is_useful));
  return sizes;
}

std::string describe(const Rule& rule) {
  const std::string& noun = rule.axis->noun;
  const Index step = rule.axis->step;
  switch (rule.form) {
    case Form::kinds:
      return describe_kinds(rule);
    case Form::at_least:
      if (rule.axis->is_of_data) return fmt::format(fmt::runtime(noun), with_commas(rule.least));
      if (rule.least % step == 0 && is_rounder(rule.least - step, rule.least)) {
        return fmt::format("{} > {}", noun, with_commas(rule.least - step));
      }
      return fmt::format("{} >= {}", noun, with_commas(rule.least));
    case Form::at_most:
      if (rule.most == 1) return noun + " = 1";
      if (step == 1 && is_rounder(rule.most + 1, rule.most))
        return fmt::format("{} < {}", noun, with_commas(rule.most + 1));
      return fmt::format("{} <= {}", noun, with_commas(rule.most));
    case Form::sizes:
    case Form::other_sizes: {
      std::vector<std::string> sizes;
      std::ranges::transform(rule.levels, std::back_inserter(sizes), level_text);
      return fmt::format("{} {} {}", noun, rule.form == Form::sizes ? "=" : "other than", fmt::join(sizes, " or "));
    }
    case Form::residue:
      return describe_residue(rule);
    case Form::power_of_two:
    case Form::no_power_of_two:
      break;
  }
  return fmt::format("{} {}a power of two", noun, rule.form == Form::power_of_two ? "" : "not ");
}

}  // namespace attnparity::inline runs
