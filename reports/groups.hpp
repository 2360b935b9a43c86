#pragma once

#include <functional>
#include <map>
#include <vector>

// Selecting and grouping the records of a report, without copying them.

namespace attnparity {

template <class T>
using Group = std::vector<const T*>;

/// The `items` of equal `key(item)`, with groups and members in their order of first appearance.
template <class T, class Key>
std::vector<Group<T>> group_by(const Group<T>& items, Key key) {
  std::vector<Group<T>> groups;
  std::map<std::remove_cvref_t<std::invoke_result_t<Key, const T&>>, std::size_t> positions;
  for (const T* item : items) {
    const auto [position, is_new] = positions.emplace(std::invoke(key, *item), groups.size());
    if (is_new) groups.emplace_back();
    groups[position->second].push_back(item);
  }
  return groups;
}

template <class T>
std::vector<Group<T>> by_backend(const Group<T>& items) {
  return group_by(items, &T::backend);
}

template <class T, class Predicate>
Group<T> those_of(const std::vector<T>& items, Predicate keep) {
  Group<T> kept;
  for (const T& item : items) {
    if (std::invoke(keep, item)) kept.push_back(&item);
  }
  return kept;
}

template <class T>
Group<T> all_of(const std::vector<T>& items) {
  return those_of(items, [](const T& /*item*/) { return true; });
}

}  // namespace attnparity
