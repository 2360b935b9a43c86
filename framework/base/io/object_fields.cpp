#include "framework/base/io/object_fields.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <set>
#include <vector>

#include "framework/base/io/pickled_values.hpp"

namespace attnparity::inline base {
namespace {

using Kind = Pickled::Kind;

constexpr std::size_t max_key_bytes = 1000;
constexpr std::size_t max_key_parts = 8;

/// Nothing for a key that has no short spelling.
std::optional<std::string> spelling(const Pickled& key) {
  if (key.kind == Kind::text && key.text.size() <= max_key_bytes) return std::string(key.text);
  if (key.kind == Kind::integer) return std::to_string(key.integer);
  if (key.kind == Kind::real) return fmt::format("{:#}", key.real);
  if (key.kind == Kind::boolean) return key.integer != 0 ? "True" : "False";
  return key.kind == Kind::none ? std::optional<std::string>("None") : std::nullopt;
}

/// The key (3, "q") is "3.q". One that cannot be spelt goes by its position: "#2".
std::string key_name(const Pickled& saved_key, std::size_t position) {
  const Pickled& key = plain_form(saved_key);
  const bool is_tuple = key.kind == Kind::sequence && !key.items.empty() && key.items.size() <= max_key_parts;
  std::vector<std::string> parts;
  for (const Pickled* part : is_tuple ? key.items : std::vector{&key}) {
    const std::optional<std::string> text = spelling(*part);
    if (!text) return fmt::format("#{}", position);
    parts.push_back(*text);
  }
  return fmt::format("{}", fmt::join(parts, "."));
}

/// The class that `call` makes. Protocols 2 and 3 write keywords for __new__ as partial(cls.__new__, cls, ...)().
std::string class_name(const Pickled& call) {
  const Pickled* partial = call.callee->state;
  if (partial != nullptr && partial->items.size() > 1 && !partial->items[1]->items.empty()) {
    return global_name(*partial->items[1]->items[0]);
  }
  const std::string name = global_name(*call.callee);
  return name == "_codecs.encode" ? "builtins.bytes" : name;
}

bool is_container(const Pickled& call) {
  const std::string name = class_name(call);
  if (name == "collections.OrderedDict" || name == "collections.defaultdict" || name == "collections.deque")
    return true;
  return call.arguments->items.empty() && !(call.items.empty() && call.pairs.empty());
}

/// A state is the object's __dict__, or (__dict__ or None, slots), unless its class has a __getstate__ of its own.
std::vector<const Pickled*> attribute_dictionaries(const Pickled& state) {
  if (state.kind == Kind::dictionary || (state.kind == Kind::call && !state.pairs.empty())) return {&state};
  const bool has_slots = state.kind == Kind::sequence && state.items.size() == 2 &&
                         (state.items[0]->kind == Kind::dictionary || state.items[0]->kind == Kind::none) &&
                         state.items[1]->kind == Kind::dictionary;
  return has_slots ? state.items : std::vector<const Pickled*>{};
}

class Fields {
 public:
  explicit Fields(const FieldVisitor& visit) : visit_(visit) {}

  void add_contents(const Pickled& value) {
    for (std::size_t i = 0; i < value.items.size(); ++i) add(std::to_string(i), *value.items[i]);
    for (std::size_t i = 0; i < value.pairs.size(); i += 2) add(key_name(*value.pairs[i], i / 2), *value.pairs[i + 1]);
  }

  void add_state(const Pickled& state) {
    const std::vector<const Pickled*> dictionaries = attribute_dictionaries(state);
    if (dictionaries.empty()) add_unnamed("state", state);
    for (const Pickled* dictionary : dictionaries) {
      for (std::size_t i = 0; i < dictionary->pairs.size(); i += 2) {
        const std::string name = key_name(*dictionary->pairs[i], i / 2);
        if (names_.contains(name)) {
          add_if_new("state." + name, *dictionary->pairs[i + 1]);
        } else {
          add(name, *dictionary->pairs[i + 1]);
        }
      }
    }
  }

  void add_unnamed(const std::string& name, const Pickled& value) {
    if (value.kind != Kind::sequence) return add_if_new(name, value);
    for (std::size_t i = 0; i < value.items.size(); ++i) add_if_new(fmt::format("{}.{}", name, i), *value.items[i]);
  }

  std::size_t passed_over() const { return passed_over_; }

 private:
  void add(const std::string& name, const Pickled& value) {
    visit_(name, value);
    names_.insert(name);
    values_.insert(&value);
  }

  void add_if_new(const std::string& name, const Pickled& value) {
    const bool can_hold = value.kind == Kind::sequence || value.kind == Kind::dictionary || value.kind == Kind::call;
    if (can_hold && !values_.contains(&value)) return add(name, value);
    ++passed_over_;
  }

  const FieldVisitor& visit_;
  std::size_t passed_over_ = 0;
  std::set<std::string> names_;
  std::set<const Pickled*> values_;
};

}  // namespace

const Pickled& plain_form(const Pickled& value) {
  if (value.kind != Kind::call || value.arguments->items.empty()) return value;
  if (value.state != nullptr || value.keywords != nullptr || !value.items.empty() || !value.pairs.empty()) return value;
  const Pickled& first = *value.arguments->items[0];
  if (value.calls_new) {  // A namedtuple is given its items, and any other subclass the one value that it extends.
    const bool extends_first = value.arguments->items.size() == 1 && first.kind != Kind::call;
    return extends_first ? first : *value.arguments;
  }
  const std::string name = class_name(value);
  return name == "torch.Size" || name == "collections.Counter" || name.starts_with("torch.return_types.") ? first
                                                                                                          : value;
}

std::optional<std::string> describe_object(const Pickled& value) {
  if (value.kind == Kind::global) return "the function or class " + global_name(value);
  std::string name;
  if (value.kind == Kind::opaque) {
    name = value.text;
  } else if (value.kind == Kind::bytes) {
    name = "builtins.bytes";
  } else if (value.kind == Kind::persistent) {
    name = "torch.Storage";
  } else if (value.kind == Kind::call && !is_container(value)) {
    name = class_name(value);
  } else {
    return std::nullopt;
  }
  return name.empty() ? "an object of a class that the file does not name" : "an object of the class " + name;
}

std::size_t for_each_field(const Pickled& value, const FieldVisitor& visit) {
  Fields fields(visit);
  if (value.kind == Kind::sequence || value.kind == Kind::dictionary) fields.add_contents(value);
  if (value.kind != Kind::call) return 0;
  // Before protocol 4 these are calls too. Their content is no more kept than from then on.
  const std::string name = class_name(value);
  if (name == "builtins.set" || name == "builtins.frozenset" || name == "builtins.bytearray") return 0;
  fields.add_contents(value);
  if (value.state != nullptr) fields.add_state(*value.state);
  fields.add_unnamed("args", *value.arguments);
  for (const Pickled* more : {value.keywords, value.callee->state}) {
    if (more != nullptr) fields.add_unnamed("kwargs", *more);
  }
  return fields.passed_over();
}

}  // namespace attnparity::inline base
