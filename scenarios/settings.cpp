#include "scenarios/settings.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <utility>

#include "framework/base/core/error.hpp"
#include "framework/base/core/words.hpp"
#include "framework/base/io/json.hpp"

namespace attnparity {
namespace {

using Json = nlohmann::json;

/// JSON if it is JSON or opens like a list or object, and otherwise the text itself.
Json override_value(const std::string& text) {
  if (text.starts_with('{') || text.starts_with('[') || Json::accept(text)) return parse_guarded_json(text);
  // The trip through JSON replaces bytes that are not UTF-8, which no report could hold.
  return Json::parse(Json(text).dump(/*indent=*/-1, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace));
}

/// Returns the dotted key.
std::string apply_override(Json& root, const std::string& assignment) {
  constexpr std::size_t max_depth = 8;
  const std::size_t equals = assignment.find('=');
  const std::vector<std::string> keys = split(assignment.substr(0, equals), '.');
  if (equals == std::string::npos || std::ranges::count(keys, "") > 0 || keys.size() > max_depth) {
    throw InputError("expected KEY=VALUE, such as seq_len=512 or mask.window=64");
  }
  Json* place = &root;
  for (const std::string& key : keys) {
    if (place->is_string()) *place = Json::object({{Settings::shorthand, *place}});
    if (!place->is_object() && !place->is_null()) {
      throw InputError(fmt::format("'{}' cannot be set inside the value {}", key, json_excerpt(*place)));
    }
    place = &(*place)[key];
  }
  *place = override_value(assignment.substr(equals + 1));
  return fmt::format("{}", fmt::join(keys, "."));
}

std::optional<Index> whole_number(const Json& value) {
  if (!value.is_number()) return std::nullopt;
  if (value.is_number_unsigned() && value.get<Index>() < 0) return std::nullopt;
  if (value.is_number_integer()) return value.get<Index>();
  const auto real = value.get<double>();
  return real == std::floor(real) && std::abs(real) <= 0x1p53 ? std::optional(static_cast<Index>(real)) : std::nullopt;
}

/// Appends the leaves in row-major order; false unless they are numbers or booleans and have the shape `dims`.
bool flatten(const Json& value, std::span<const Index> dims, std::vector<const Json*>& leaves) {
  if (dims.empty()) {
    leaves.push_back(&value);
    return value.is_number() || value.is_boolean();
  }
  return value.is_array() && std::ssize(value) == dims.front() &&
         std::ranges::all_of(value, [&](const Json& item) { return flatten(item, dims.subspan(1), leaves); });
}

double as_number(const Json& value) {
  return value.is_boolean() ? static_cast<double>(value.get<bool>()) : value.get<double>();
}

}  // namespace

struct Settings::Origins {
  std::string source;
  std::vector<std::pair<std::string, std::string>> overrides;  ///< The dotted key and the whole text, in order.
};

Settings::Settings(std::shared_ptr<const Json> object, std::shared_ptr<const Origins> origins, std::string path)
    : object_(std::move(object)), origins_(std::move(origins)), path_(std::move(path)) {}

Settings Settings::parse(std::string_view json_text, const std::vector<std::string>& overrides,
                         const std::string& source) {
  Origins origins{source, {}};
  std::string origin = source;
  try {
    Json root = parse_guarded_json(json_text, {.comments = true});
    if (!root.is_object()) throw InputError(fmt::format("expected a JSON object, got {}", json_excerpt(root)));
    for (const std::string& assignment : overrides) {
      origin = "--set " + assignment;
      origins.overrides.emplace_back(apply_override(root, assignment), origin);
    }
    return {std::make_shared<Json>(std::move(root)), std::make_shared<Origins>(std::move(origins)), ""};
  } catch (const InputError& error) {
    throw InputError(fmt::format("{}: {}", origin, error.what()));
  }
}

std::optional<bool> Settings::flag(const std::string& key) {
  const Json* value = find(key);
  if (value == nullptr) return std::nullopt;
  require(value->is_boolean(), key, "true or false");
  return value->get<bool>();
}

std::optional<Index> Settings::integer(const std::string& key, Index least, Index most) {
  const Json* value = find(key);
  if (value == nullptr) return std::nullopt;
  const std::optional<Index> whole = whole_number(*value);
  require(whole && *whole >= least && *whole <= most, key, fmt::format("a whole number from {} to {}", least, most));
  return whole;
}

std::optional<double> Settings::number(const std::string& key, double least, double most) {
  const Json* value = find(key);
  if (value == nullptr) return std::nullopt;
  require(value->is_number() && as_number(*value) >= least && as_number(*value) <= most, key,
          fmt::format("a number from {:g} to {:g}", least, most));
  return as_number(*value);
}

std::optional<double> Settings::amount(const std::string& key, double most) {
  const Json* value = find(key);
  return value != nullptr && value->is_boolean() ? as_number(*value) : number(key, 0, most);
}

std::optional<std::string> Settings::text(const std::string& key) {
  const Json* value = find(key);
  if (value == nullptr) return std::nullopt;
  require(value->is_string(), key, "a string");
  return value->get<std::string>();
}

std::optional<std::vector<std::string>> Settings::names(const std::string& key) {
  const Json* value = find(key);
  if (value == nullptr) return std::nullopt;
  const Json list = value->is_string() ? Json(split(value->get<std::string>(), ',')) : *value;
  const auto is_name = [](const Json& item) { return item.is_string() && !item.get<std::string>().empty(); };
  require(list.is_array() && !list.empty() && std::ranges::all_of(list, is_name), key, "a list of one or more names");
  return list.get<std::vector<std::string>>();
}

std::optional<Tensor> Settings::tensor(const std::string& key) {
  const Json* value = find(key);
  if (value == nullptr) return std::nullopt;
  Dims dims;
  for (const Json* level = value; level->is_array() && !level->empty(); level = &level->front()) {
    dims.push_back(std::ssize(*level));
  }
  std::vector<const Json*> leaves;
  require(flatten(*value, dims, leaves), key, "a number, or lists of numbers that all have one length");
  std::vector<double> values;
  for (const Json* leaf : leaves) {
    values.push_back(as_number(*leaf));
    require(!leaf->is_number_integer() || std::abs(values.back()) < 0x1p53, key, "free of whole numbers past 2^53");
  }
  if (std::ranges::all_of(leaves, &Json::is_boolean)) return Tensor::from_values(DType::boolean, dims, values);
  return Tensor::from_values(std::ranges::any_of(leaves, &Json::is_number_float) ? DType::fp64 : DType::i64, dims,
                             values);
}

std::map<std::string, Tensor> Settings::tensors(const std::string& key) {
  Settings given = group(key);
  if (given.has(shorthand)) fail(key, path_of(key) + " must be an object of named lists");
  std::map<std::string, Tensor> named;
  for (const std::string& name : given.keys()) {
    if (const auto values = given.tensor(name)) named.emplace(name, *values);
  }
  return named;
}

Settings Settings::group(const std::string& key) {
  Json object = Json::object();
  if (const Json* value = find(key)) {
    require(value->is_object() || value->is_string(), key, "a string or an object");
    object = value->is_object() ? *value : Json::object({{shorthand, *value}});
  }
  return {std::make_shared<Json>(std::move(object)), origins_, path_of(key)};
}

std::vector<Settings> Settings::objects(const std::string& key) {
  const Json* list = find(key);
  if (list == nullptr) return {};
  require(list->is_array() && std::ranges::all_of(*list, &Json::is_object), key, "a list of objects");
  std::vector<Settings> items;
  for (const Json& item : *list) {
    items.push_back({std::make_shared<Json>(item), origins_, fmt::format("{}[{}]", path_of(key), items.size())});
  }
  return items;
}

void Settings::require_format(std::string_view format) {
  const auto given = text("format");
  if (given && *given != format) fail("format", fmt::format("format must be '{}', got '{}'", format, *given));
}

std::vector<std::string> Settings::keys() const {
  std::vector<std::string> found;
  for (const auto& item : object_->items()) found.push_back(item.key());
  return found;
}

bool Settings::has(const std::string& key) const { return object_->contains(key) && !object_->at(key).is_null(); }

bool Settings::is_overridden(const std::string& key) const { return override_of(key) != nullptr; }

void Settings::reject_unknown_keys() const {
  std::vector<std::string> offered;
  for (const std::string& key : known_keys_) {
    if (key != shorthand) offered.push_back(path_of(key));
  }
  for (const std::string& key : keys()) {
    if (!has(key) || std::ranges::count(known_keys_, key) > 0) continue;
    fail(key, unknown_name_message("key", path_of(key), offered));
  }
}

void Settings::fail(const std::string& key, std::string_view message) const {
  const std::string* origin = override_of(key);
  throw InputError(fmt::format("{}: {}", origin != nullptr ? *origin : origins_->source, message));
}

const Json* Settings::find(const std::string& key) {
  if (std::ranges::count(known_keys_, key) == 0) known_keys_.push_back(key);
  return has(key) ? &object_->at(key) : nullptr;
}

void Settings::require(bool holds, const std::string& key, std::string_view rule) const {
  if (!holds) fail(key, fmt::format("{} must be {}, got {}", path_of(key), rule, json_excerpt(object_->at(key))));
}

/// The last override that set the key, a group around it, or a key inside it.
const std::string* Settings::override_of(const std::string& key) const {
  const std::string path = path_of(key) + '.';
  const std::string* last = nullptr;
  for (const auto& [overridden, origin] : origins_->overrides) {
    if (path.starts_with(overridden + '.') || (key != shorthand && overridden.starts_with(path))) last = &origin;
  }
  return last;
}

std::string Settings::path_of(const std::string& key) const {
  return path_.empty() || key == shorthand ? path_ + key : path_ + '.' + key;
}

}  // namespace attnparity
