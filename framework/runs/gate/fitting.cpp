#include "framework/runs/gate/fitting.hpp"

#include <algorithm>

#include "framework/base/core/random.hpp"

namespace attnparity::inline runs {
namespace {

/// Few kernels ask for a multiple of more.
constexpr Index largest_tile = 256;

/// Where an anchor is sought, with the first of these changing fastest. All other axes are plain.
std::vector<std::vector<Traits>> anchor_choices() {
  std::vector<Traits> dims;
  const auto add_dims = [&](Index keys, Index values) { dims.push_back({{"head_dim", keys}, {"value_dim", values}}); };
  for (const Index dim : {64, 128, 32, 96, 256, 80, 16, 192, 8, 24, 40, 48, 56, 72, 88, 104, 112, 120, 160, 224, 512}) {
    add_dims(dim, dim);
  }
  add_dims(192, 128);
  add_dims(576, 512);
  const auto lengths = [](Index queries, Index keys) { return Traits{{"q_len", queries}, {"kv_len", keys}}; };
  return {{{{"dtype", "bf16"}}, {{"dtype", "fp16"}}, {{"dtype", "fp32"}}},
          dims,
          {{{"mask", "none"}}, {{"mask", "causal"}}},
          {lengths(128, 128), lengths(1, 128)},
          {{{"packed", "no"}}, {{"packed", "yes"}}},
          {{{"page_size", "no"}}, {{"page_size", "16"}}, {{"page_size", "256"}}}};
}

/// Those of a size keep most of it. Kinds start at a place that the case decides, so that each gets its share.
std::vector<Level> substitutes(const Axis& axis, const GateCase& item) {
  std::vector<Level> levels;
  if (!axis.is_size()) {
    levels = axis.levels();
    const Index start = Random(0).stream(item.name).stream(axis.name).below(0, std::ssize(levels));
    std::ranges::rotate(levels, levels.begin() + start);
    return levels;
  }
  const Index size = size_on(item.traits, axis.name);
  for (Index tile = axis.step; tile <= (axis.is_tiled ? largest_tile : axis.step); tile *= 2) {
    levels.emplace_back(round_up(size, tile));
  }
  std::vector<Index> nearest = axis.sizes;
  std::ranges::stable_sort(nearest, {}, [&](Index other) { return std::abs(other - size); });
  levels.insert(levels.end(), nearest.begin(), nearest.end());
  return levels;
}

Traits joined(Traits changes, const Traits& more) {
  for (const auto& [axis, level] : more) changes[axis] = level;
  return changes;
}

}  // namespace

/// It keeps what no axis sets of the case that it is made from, so every shard makes it from the same one.
std::optional<GateCase> Fitter::find_anchor() const {
  const GateCase& first = *std::ranges::find_if(cases_, &GateCase::may_be_fitted);
  Traits plain;
  for (const Axis& axis : axes_) plain[axis.name] = axis.plain();
  plain["batch"] = plain["kv_heads"] = Index{1};
  plain["kv_heads"] = first.changed(plain).traits.at("kv_heads");  // The user may have set them.
  const std::vector<std::vector<Traits>> choices = anchor_choices();
  for (std::size_t number = 0;; ++number) {
    std::size_t rest = number;
    for (const std::vector<Traits>& choice : choices) {
      plain = joined(plain, choice[rest % choice.size()]);
      rest /= choice.size();
    }
    if (rest > 0) return std::nullopt;
    if (GateCase anchor = first.changed(plain); !runner_.refuses(anchor)) return anchor;
  }
}

bool Fitter::takes(const Traits& change) {
  const auto [answer, is_new] = answers_.try_emplace(change);
  if (is_new) answer->second = !runner_.refuses(anchor_->changed(change));
  return answer->second;
}

/// Empty if the backend takes the item's level, or no other.
Traits Fitter::change_on(const Axis& axis, const GateCase& item) {
  const Traits& anchor = anchor_->traits;
  if (axis.is_of_data || !item.traits.contains(axis.name) || !anchor.contains(axis.name)) return {};
  const Level own = item.traits.at(axis.name);
  const bool needs_twin = !axis.twin.empty() && anchor.at(axis.name) == anchor.at(axis.twin) &&
                          std::ranges::none_of(axis.sizes, [&](Index size) {
                            return Level(size) != anchor.at(axis.name) && takes({{axis.name, size}});
                          });
  const auto is_taken = [&](const Level& level) {
    return level == anchor.at(axis.name) ||
           takes(needs_twin ? move_to(axis, level, anchor) : Traits{{axis.name, level}});
  };
  if (needs_twin && own != item.traits.at(axis.twin)) {
    // A square of the longer side may be far more work.
    const Index side =
        std::min(size_on(item.traits, axis.name), std::max(size_on(item.traits, axis.twin), 2 * largest_tile));
    const Traits square{{axis.name, side}, {axis.twin, side}};
    return joined(square, change_on(axis, item.changed(square)));
  }
  // Of a kind that has no name, only the case itself can tell.
  if (own == Level(other_kind) || is_taken(own)) return {};
  const std::vector<Level> levels = substitutes(axis, item);
  const auto found = std::ranges::find_if(levels, is_taken);
  return move_to(axis, found == levels.end() ? anchor.at(axis.name) : *found, item.traits);
}

/// For a refusal that needs several levels at once: all axes go to the anchor's, and then each comes back that may.
std::optional<Traits> Fitter::toward_anchor(const GateCase& refused, Traits changes) const {
  const Traits start = refused.changed(changes).traits;
  Traits moves;
  const auto is_taken = [&] { return !runner_.refuses(refused.changed(joined(changes, moves))); };
  bool has_arrived = false;
  for (auto axis = axes_.begin(); axis != axes_.end() && !has_arrived; ++axis) {
    if (!anchor_->traits.contains(axis->name) || start.at(axis->name) == anchor_->traits.at(axis->name)) continue;
    moves[axis->name] = anchor_->traits.at(axis->name);
    has_arrived = is_taken();
  }
  if (!has_arrived) return std::nullopt;
  for (const auto& [axis, level] : Traits(moves)) {
    moves.erase(axis);
    if (moves.empty() || !is_taken()) moves[axis] = level;
  }
  return joined(changes, moves);
}

std::optional<std::pair<GateCase, CaseRun>> Fitter::fit(const GateCase& refused) {
  if (!std::exchange(has_sought_anchor_, true)) anchor_ = find_anchor();
  if (!anchor_) return std::nullopt;
  Traits changes;
  GateCase item = refused;
  for (const Axis& axis : axes_) {
    const Traits change = change_on(axis, item);
    if (change.empty()) continue;
    changes = joined(changes, change);
    item = refused.changed(changes);
  }
  const auto run_with = [&](Traits all) -> std::optional<std::pair<GateCase, CaseRun>> {
    std::erase_if(all, [&](const auto& change) { return refused.traits.at(change.first) == change.second; });
    if (all.empty()) return std::nullopt;
    const GateCase fitted = fitted_case(refused, all);
    CaseRun run = runner_.run(fitted);
    return run.is_refused() ? std::nullopt : std::optional(std::pair(fitted, std::move(run)));
  };
  if (auto found = run_with(changes)) return found;
  const std::optional<Traits> further = toward_anchor(refused, changes);
  return further ? run_with(*further) : std::nullopt;
}

}  // namespace attnparity::inline runs
