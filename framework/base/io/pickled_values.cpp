#include "framework/base/io/pickled_values.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <unordered_map>

#include "framework/base/core/error.hpp"
#include "framework/base/io/tensor_file.hpp"

namespace attnparity::inline base {
namespace {

using Kind = Pickled::Kind;

std::vector<const Pickled*> containers_within(const Pickled& value) {
  std::vector<const Pickled*> parts{value.callee, value.arguments, value.keywords, value.state};
  parts.insert(parts.end(), value.items.begin(), value.items.end());
  parts.insert(parts.end(), value.pairs.begin(), value.pairs.end());
  std::erase_if(parts, [](const Pickled* part) {
    return part == nullptr || (part->kind != Kind::call && part->items.empty() && part->pairs.empty());
  });
  return parts;
}

std::string imported_name(const Pickled& value) {
  if (value.kind != Kind::global) return "";
  const std::string_view module = value.items[0]->text.substr(0, 100);
  const std::string_view name = value.text.substr(0, 100);
  // Protocol 2 writes Python 2's names.
  if (module == "__builtin__") return fmt::format("builtins.{}", name == "xrange" ? "range" : name);
  return fmt::format("{}.{}", module, name);
}

}  // namespace

void mark_cycles(Pickle& pickle) {
  // A search in depth. A value is open while those within it are searched, so meeting an open one closes a cycle.
  enum class Visit { unseen, open, ends, endless };
  std::unordered_map<const Pickled*, Visit> visits;
  for (std::vector<const Pickled*> stack{pickle.root}; !stack.empty();) {
    const Pickled* value = stack.back();
    Visit& visit = visits[value];
    if (visit == Visit::unseen) {
      visit = Visit::open;
      for (const Pickled* part : containers_within(*value)) {
        if (visits[part] == Visit::unseen) stack.push_back(part);
      }
      continue;
    }
    if (visit == Visit::open) {
      const auto ends = [&](const Pickled* part) { return visits[part] == Visit::ends; };
      visit = std::ranges::all_of(containers_within(*value), ends) ? Visit::ends : Visit::endless;
    }
    stack.pop_back();
  }
  for (Pickled& value : pickle.values) {
    const auto found = visits.find(&value);
    value.leads_to_cycle = found != visits.end() && found->second == Visit::endless;
  }
}

std::string global_name(const Pickled& value) {
  if (value.kind != Kind::call) return imported_name(value);
  // Before protocol 4, a class within a class is written as getattr(Outer, "Inner").
  const std::vector<const Pickled*>& parts = value.arguments->items;
  if (imported_name(*value.callee) != "builtins.getattr" || parts.size() != 2 || parts[0]->kind != Kind::global) {
    return "";
  }
  return fmt::format("{}.{:.100}", imported_name(*parts[0]), parts[1]->text);
}

void lacks_valid(std::string_view what) {
  throw InputError(fmt::format("damaged: the pickle gives no valid {}", what));
}

const Pickled& item_at(const Pickled& parent, std::size_t index, Kind kind, std::string_view what) {
  if (index < parent.items.size() && parent.items[index]->kind == kind) return *parent.items[index];
  lacks_valid(what);
}

Dims sizes_at(const Pickled& parent, std::size_t index, std::string_view what) {
  const Pickled& list = item_at(parent, index, Kind::sequence, what);
  if (list.items.size() > max_stored_rank) throw InputError(fmt::format("its {} has {} axes", what, list.items.size()));
  Dims dims(list.items.size());
  for (std::size_t axis = 0; axis < dims.size(); ++axis) dims[axis] = item_at(list, axis, Kind::integer, what).integer;
  return dims;
}

}  // namespace attnparity::inline base
