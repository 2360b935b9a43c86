#include "framework/runs/gate/kinds.hpp"

#include <fmt/format.h>

#include <limits>

#include "framework/base/core/words.hpp"

namespace attnparity::inline runs {
namespace {

/// The largest size of each range but the last.
std::vector<Index> range_ends(const Axis& axis) {
  if (axis.is_tiled) return {1, 16, 64, 128, 256, 1024, 4096};
  if (axis.step > 1) return {32, 63, 64, 127, 128, 256};
  return axis.name == "window" ? std::vector<Index>{1, 16, 64} : std::vector<Index>{1, 2, 4, 8};
}

}  // namespace

std::vector<KindTally> tally_kinds(const std::string& backend, const std::vector<Observed>& cases,
                                   const std::vector<Axis>& axes) {
  std::vector<KindTally> tallies;
  for (const Axis& axis : axes) {
    const auto add = [&](const std::string& level, const auto& is_of_it) {
      KindTally& tally = tallies.emplace_back(KindTally{backend, axis.noun, level});
      for (const Observed& of : cases) {
        if (of.traits.contains(axis.name) && is_of_it(of.traits.at(axis.name)))
          ++(of.failure ? tally.failed : tally.passed);
      }
    };
    const auto add_kind = [&](const std::string& name) {
      add(name, [&](const Level& of) { return of == Level(name); });
    };
    const auto add_range = [&](const std::string& level, Index least, Index most) {
      add(level, [&](const Level& of) { return least <= std::get<Index>(of) && std::get<Index>(of) <= most; });
    };
    if (!axis.is_size()) {
      for (const Axis::Kind& kind : axis.kinds) add_kind(kind.name);
      add_kind(other_kind);
      continue;
    }
    Index least = 1;
    for (const Index most : range_ends(axis)) {
      add_range(least == most ? with_commas(most) : fmt::format("{} to {}", with_commas(least), with_commas(most)),
                least, most);
      least = most + 1;
    }
    add_range("over " + with_commas(least - 1), least, std::numeric_limits<Index>::max());
    if (axis.is_tiled) add("multiple of 64", [](const Level& of) { return std::get<Index>(of) % 64 == 0; });
  }
  return tallies;
}

}  // namespace attnparity::inline runs
