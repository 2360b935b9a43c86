#pragma once

#include <algorithm>
#include <map>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "framework/base/core/index.hpp"

namespace attnparity::inline runs {

/// Where a case lies on an axis: a size, or the name of a kind.
using Level = std::variant<Index, std::string>;

/// Levels by the name of their axis. An axis that does not apply, as a window's size without a window, is absent.
using Traits = std::map<std::string, Level>;

/// The level of a case that is of none of an axis's kinds.
inline const std::string other_kind = "other";

/// One way in which cases differ: by `kinds`, or else by size.
struct Axis {
  struct Kind {
    std::string name;
    std::string words;  ///< What follows "only with".
  };

  std::string name;
  std::string noun;  ///< Of a size that is of the data: a phrase, with {} for its least.

  std::vector<Kind> kinds = {};  ///< The first is the plain one.
  std::string unplain = {};      ///< Words for any kind but the first.
  /// It is of the values in the tensors, which may hide a fault that is there all the same.
  bool is_of_data = false;
  /// The kinds after the first are amounts of one thing. Some may hide a fault, but no kernel tells them apart.
  bool is_graded = false;

  std::vector<Index> sizes = {};  ///< Those worth trying. The first is the plain one.
  Index step = 1;                 ///< Many kernels take only multiples of it.
  bool is_tiled = false;          ///< Kernels cut it into tiles, so that any residue may matter.
  std::string twin = {};          ///< An axis that many kernels need to be of the same size.

  bool is_size() const { return kinds.empty(); }
  Level plain() const { return is_size() ? Level(sizes.front()) : Level(kinds.front().name); }

  /// Its kinds, or the sizes worth trying.
  std::vector<Level> levels() const {
    std::vector<Level> all(sizes.begin(), sizes.end());
    for (const Kind& kind : kinds) all.emplace_back(kind.name);
    return all;
  }
};

/// One of `axes` must have that name.
inline const Axis& axis_named(const std::vector<Axis>& axes, std::string_view name) {
  return *std::ranges::find(axes, name, &Axis::name);
}

inline std::string level_text(const Level& level) {
  return std::holds_alternative<Index>(level) ? std::to_string(std::get<Index>(level)) : std::get<std::string>(level);
}

inline Index size_on(const Traits& traits, const std::string& axis) { return std::get<Index>(traits.at(axis)); }

/// The change that puts a case of these traits at `level`. A twin of the same size moves too.
inline Traits move_to(const Axis& axis, const Level& level, const Traits& from) {
  Traits change{{axis.name, level}};
  if (!axis.twin.empty() && from.at(axis.twin) == from.at(axis.name)) change[axis.twin] = level;
  return change;
}

}  // namespace attnparity::inline runs
