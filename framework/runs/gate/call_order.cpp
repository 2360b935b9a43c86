#include "framework/runs/gate/call_order.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <ranges>

namespace attnparity::inline runs {
namespace {

constexpr int repeats = 3;
constexpr std::size_t most_earlier_cases = 32;

GateCase alone(const GateCase& item) { return item.changed({{"after", "none"}}); }

/// A call that shares no size with the case, and that a kernel which takes the case is likely to take.
GateCase unrelated_to(const GateCase& item) {
  Traits change{{"after", "none"}, {"kv_heads", size_on(item.traits, "kv_heads") == 1 ? Index{3} : Index{1}}};
  for (const char* axis : {"q_len", "kv_len"}) {
    const Index length = size_on(item.traits, axis);
    change[axis] = length == 1 ? 1 : length == 128 ? 256 : 128;
  }
  return item.changed(change);
}

/// The case with Q and K of shapes that the kernel has not met. Each `number` gives others.
GateCase in_new_shape(const GateCase& item, const Axis& keys, Index number) {
  Traits change = move_to(keys, size_on(item.traits, keys.name) + 64 * number, item.traits);
  if (!change.contains(keys.twin)) change["batch"] = size_on(item.traits, "batch") + number;
  return item.changed(change);
}

/// The kinds of earlier call, with the case's own first.
std::vector<Axis::Kind> earlier_calls_for(const GateCase& item, const std::vector<Axis>& axes) {
  std::vector<Axis::Kind> kinds = axis_named(axes, "after").kinds;
  kinds.erase(kinds.begin());
  std::ranges::stable_partition(kinds, [&](const Axis::Kind& of) { return item.traits.at("after") == Level(of.name); });
  return kinds;
}

/// Of the cases with its lengths, the first of those that share the most with it. A kernel that remembers cannot be
/// asked again which it was.
std::string first_of_its_shape(const GateCase& item, std::span<const Observed> before) {
  const auto likeness = [&](const Observed& other) {
    const auto is_same = [&](const char* axis) { return other.traits.at(axis) == item.traits.at(axis); };
    if (!is_same("q_len") || !is_same("kv_len")) return std::ptrdiff_t{-1};
    return std::ranges::count_if(std::array{"head_dim", "value_dim", "batch", "kv_heads", "group", "dtype"}, is_same);
  };
  const auto best = std::ranges::max_element(before, {}, likeness);
  return best == before.end() || likeness(*best) < 0 ? "" : best->item.name;
}

/// A kernel that keeps something for each shape for ever fails a case alone too, once it has met the shape.
std::optional<CallOrder> find_lasting_state(const GateCase& item, std::span<const Observed> before,
                                            const std::vector<Axis>& axes, Experiments& experiments) {
  const Axis& keys = axis_named(axes, "kv_len");
  Index number = 0;
  const auto fails_after = [&](const std::string& kind) {
    return experiments.fails_unrecorded(in_new_shape(item.changed({{"after", kind}}), keys, ++number));
  };
  if (fails_after("none") != false) return std::nullopt;
  for (const Axis::Kind& kind : earlier_calls_for(item, axes)) {
    // Twice, or the new shape alone could be what fails.
    if (fails_after(kind.name) != true || fails_after(kind.name) != true) continue;
    if (fails_after("none") != false) return std::nullopt;
    return CallOrder{
        .earlier_case = item.make_earlier ? "" : first_of_its_shape(item, before),
        .finding = fmt::format("Only with {}. What that call leaves behind outlasts other calls.", kind.words),
        .conditions = {{"after", kind.words}}};
  }
  return std::nullopt;
}

std::string find_earlier_case(const GateCase& item, std::span<const Observed> before, Experiments& experiments) {
  for (const Observed& earlier : before | std::views::reverse | std::views::take(most_earlier_cases)) {
    if (experiments.fails_after(earlier.item, item)) return earlier.item.name;
  }
  return "";
}

}  // namespace

CallOrder find_call_order(const Observed& first, std::span<const Observed> before, const std::vector<Axis>& axes,
                          Experiments& experiments) {
  if (first.excess() < narrow_failure) return {.finding = "It fails too narrowly to tell its conditions from chance."};
  const GateCase& item = first.item;
  const auto times_it_fails = [&](const GateCase& of) {
    int count = 0;
    for (int i = 0; i < repeats; ++i) count += experiments.fails_unrecorded(of) == true ? 1 : 0;
    return count;
  };
  experiments.isolate_calls(unrelated_to(item));
  const int failures_alone = times_it_fails(alone(item));
  if (experiments.ran_out()) return {};
  if (failures_alone == repeats) {
    experiments.isolate_calls(std::nullopt);
    const auto lasting =
        first.excess() < clear_failure ? std::nullopt : find_lasting_state(item, before, axes, experiments);
    return lasting.value_or(CallOrder{.failing = alone(item)});
  }
  const std::string unsteady = "It fails in some calls and not in others on the same inputs, as in a race.";
  if (failures_alone > 0) return {.finding = unsteady};
  CallOrder order{.earlier_case = item.make_earlier ? "" : find_earlier_case(item, before, experiments)};
  for (const Axis::Kind& kind : earlier_calls_for(item, axes)) {
    const GateCase both = item.changed({{"after", kind.name}});
    if (experiments.fails_unrecorded(both) != true || times_it_fails(both) < repeats) continue;
    order.failing = both;
    return order;
  }
  if (experiments.ran_out()) return order;
  order.finding = order.earlier_case.empty() ? unsteady : "Only after certain other calls: the case passes alone.";
  return order;
}

}  // namespace attnparity::inline runs
