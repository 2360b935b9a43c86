#include "framework/runs/gate/conditions.hpp"

#include <algorithm>
#include <ranges>

#include "framework/runs/gate/call_traits.hpp"

namespace attnparity::inline runs {
namespace {

/// Sizes that differ by this have the same residue by any common tile.
constexpr Index common_period = 256;

/// Each halves the doubt about an edge, and a length has up to 16 bits.
constexpr int most_refinements = 32;

/// What to try on an axis, beside `own`.
std::vector<Level> other_levels(const Axis& axis, const Level& own) {
  std::vector<Level> levels = axis.levels();
  if (!axis.is_tiled) return levels;
  const Index size = std::get<Index>(own);
  // The first of these steps that keeps the failure is its period.
  for (Index step = 1; step <= common_period; step *= 2) levels.emplace_back(size + step);
  for (const Index far : {1024, 4096}) levels.emplace_back(far + size % common_period);
  levels.emplace_back(round_up(size, common_period));
  if (size > 2) levels.emplace_back(size - 1);
  return levels;
}

class Search {
 public:
  Search(GateCase failing, const std::vector<Axis>& axes, Experiments& experiments)
      : base_(std::move(failing)), axes_(axes), experiments_(experiments) {}

  void make_plain() {
    // A fault shows best in the finest dtype that has it.
    const Axis& dtype = axis_named(axes_, "dtype");
    if (!set(dtype, "fp32")) set(dtype, "fp16");
    // What one axis needs may go with a later one.
    for (int round = 0; round < 2; ++round) {
      for (const Axis& axis : axes_ | std::views::reverse) {
        if (has(axis) && axis.name != "dtype" && !set(axis, axis.plain()) && axis.is_tiled) shorten(axis);
      }
    }
  }

  /// Drawing and judging many keys is most of what an experiment costs.
  void make_cheap() {
    if (size_on(base_.traits, "kv_len") <= 2 * common_period) return;
    for (const auto& [name, size] : {std::pair<const char*, Index>{"kv_heads", 1}, {"batch", 1}, {"head_dim", 16}}) {
      set(axis_named(axes_, name), size);
    }
  }

  void vary_each_axis() {
    for (const Axis& axis : axes_) {
      if (!has(axis) || (axis.is_of_data && own(axis) == axis.plain())) continue;
      for (const Level& level : other_levels(axis, own(axis))) attempt(move_to(axis, level, base_.traits));
      if (axis.twin.empty()) continue;
      // Either side of its twin, and level with it.
      const Index twin = size_on(base_.traits, axis.twin);
      for (const Index size : {twin, ceil_div(twin, 2), twin + 32, 2 * twin}) attempt({{axis.name, size}});
    }
  }

  std::vector<Rule> refine(const Outcomes& run) {
    std::vector<Rule> rules;
    for (int round = 0; round < most_refinements; ++round) {
      const Outcomes before = experiments_.outcomes();
      rules = learn_rules(axes_of_rules(axes_), before, run);
      for (const Rule& rule : rules) {
        if (rule.axis->sizes.empty()) continue;
        for (const Index size : sizes_to_try(rule, rules, before, size_on(base_.traits, rule.axis->name))) {
          attempt(move_to(*rule.axis, size, base_.traits));
        }
      }
      const Outcomes& after = experiments_.outcomes();
      if (after.failed.size() == before.failed.size() && after.passed.size() == before.passed.size()) return rules;
    }
    return learn_rules(axes_of_rules(axes_), experiments_.outcomes(), run);
  }

  void make_small() {
    const std::vector<Traits> failed = experiments_.outcomes().failed;
    for (const Axis& axis : axes_) {
      if (!axis.is_size() || axis.step > 1 || !has(axis)) continue;
      Level least = own(axis);
      for (const Traits& traits : failed)
        least = traits.contains(axis.name) ? std::min(least, traits.at(axis.name)) : least;
      set(axis, least);
    }
  }

 private:
  bool has(const Axis& axis) const { return base_.traits.contains(axis.name); }
  Level own(const Axis& axis) const { return base_.traits.at(axis.name); }
  bool attempt(const Traits& change) { return experiments_.fails(base_.changed(change)) == true; }

  /// Keeps the level if the case still fails. Two lengths part where they can, so that each is seen by itself.
  bool set(const Axis& axis, const Level& level) {
    const Traits with_twin = move_to(axis, level, base_.traits);
    for (const Traits& change : {axis.is_tiled ? Traits{{axis.name, level}} : with_twin, with_twin}) {
      if (!attempt(change)) continue;
      base_ = base_.changed(change);
      return true;
    }
    return false;
  }

  void shorten(const Axis& axis) {
    const Index size = std::get<Index>(own(axis));
    for (Index most = common_period / 2; most < size; most *= 2) {
      if (set(axis, most - (common_period - size % common_period) % std::min(most, common_period))) return;
    }
  }

  GateCase base_;
  const std::vector<Axis>& axes_;
  Experiments& experiments_;
};

}  // namespace

std::vector<const Axis*> axes_of_rules(const std::vector<Axis>& axes) {
  std::vector<const Axis*> all;
  for (const std::vector<Axis>* list : {&axes, &call_axes()}) {
    for (const Axis& axis : *list) all.push_back(&axis);
  }
  return all;
}

std::vector<Rule> find_conditions(const GateCase& failing, const std::vector<Axis>& axes, const Outcomes& run,
                                  Experiments& experiments) {
  if (experiments.fails(failing) != true) return {};
  Search search(failing, axes, experiments);
  search.make_plain();
  search.make_cheap();
  search.vary_each_axis();
  std::vector<Rule> rules = search.refine(run);
  search.make_small();
  return rules;
}

}  // namespace attnparity::inline runs
