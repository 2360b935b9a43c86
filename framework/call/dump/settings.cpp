#include "framework/call/dump/settings.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "framework/base/core/error.hpp"
#include "framework/base/core/words.hpp"
#include "framework/call/dump/libraries.hpp"
#include "framework/call/score/fields.hpp"

namespace attnparity::inline call {
namespace {

double parse_number(const std::string& text) {
  if (const auto number = to_number<double>(text)) return *number;
  throw InputError(fmt::format("must be a number, got '{}'", text));
}

/// `given`, else the parsed `stored`. A layer undoes a shared setting with "none", or with Python's str(None).
template <class Value, class Parser>
std::optional<Value> given_or_stored(const std::optional<Value>& given,
                                     const std::optional<LayerReader::Named<std::string>>& stored, Parser parse) {
  if (given || !stored || stored->value == "none" || stored->value == "None") return given;
  try {
    return parse(stored->value);
  } catch (const InputError& error) {
    throw InputError(fmt::format("the metadata's {}: {}", stored->name, error.what()));
  }
}

std::vector<std::string_view> number_names() {
  std::vector<std::string_view> names;
  for (const ScoreField& field : score_fields()) {
    if (field.as<ScoreField::Number>() != nullptr) names.push_back(field.name);
  }
  return names;
}

std::string as_it_is(const std::string& text) { return text; }

/// To other programs, these names mean other things. So only a dump of format 2 has them.
void add_settings_of_format_2(const LayerReader& reader, CallSettings& settings) {
  settings.score_mod = given_or_stored(settings.score_mod, reader.setting("score_mod"), as_it_is);
  settings.alignment = given_or_stored(settings.alignment, reader.setting("alignment"), parse_alignment);
  settings.window = given_or_stored(settings.window, reader.setting("window"), parse_window);
  if (settings.window) reader.first_of("window");  // It is overridden, and so not left open.
  if (!settings.window) settings.window = saved_window(reader, "window");
  settings.dropout_p = given_or_stored(settings.dropout_p, reader.setting("dropout_p"), parse_number);
  for (const StorageField& field : storage_fields()) {
    settings.storage.*field.member =
        given_or_stored(settings.storage.*field.member, reader.setting(std::string(field.name)),
                        [&](const std::string& text) { return parse_storage(field.name, text); });
  }
}

/// `alignment` is that of a causal mask too, unless one was named with it.
void add_causal(const CallSettings& given, const LayerReader& reader, CallSettings& settings) {
  const auto causal = reader.setting("causal");
  const bool is_true = !given.causal && causal && causal->value == "true";
  const bool is_pytorchs =
      !given.causal && causal && lower_case(reader.dump().saved_name(causal->name)).ends_with("is_causal");
  settings.causal_without_alignment = is_true && !settings.alignment;
  settings.causal = is_true ? settings.alignment : given_or_stored(given.causal, causal, parse_alignment);
  if (!settings.causal || !settings.alignment || settings.causal == settings.alignment) return;
  if (given.causal && !given.alignment) {
    settings.alignment = given.causal;
  } else if (is_pytorchs || (given.alignment && !given.causal)) {
    settings.causal = settings.alignment;
  } else {
    throw InputError(fmt::format("causal is {}, but alignment is {}", alignment_name(*settings.causal),
                                 alignment_name(*settings.alignment)));
  }
}

/// The setting that a saved number stands for, if its name is that of one.
std::optional<Metadata::value_type> setting_of(const std::string& name, double value) {
  const std::string prefix = name.substr(0, name.rfind('.') + 1);
  const std::string word = name.substr(prefix.size());
  if (word == "softcap" && value == 0) return {{name, "none"}};  // As in FlashAttention.
  if (std::ranges::count(number_names(), word) > 0) return {{name, fmt::format("{}", value)}};
  if (word == "is_causal") return {{prefix + "causal", value == 0 ? "none" : "top-left"}};
  if (word == "causal") return {{name, value == 0 ? "none" : "true"}};
  return std::nullopt;
}

}  // namespace

bool names_a_setting(std::string_view key) {
  std::vector<std::string_view> names = number_names();
  names.insert(names.end(), {"mask", "causal", "layout", "out_layout", "dtype", "profile"});
  return split_name(key, names).has_value();
}

bool names_a_newer_setting(std::string_view key) {
  std::vector<std::string_view> names{"score_mod", "window", "alignment", "dropout_p", "dropout_mask"};
  std::ranges::transform(storage_fields(), std::back_inserter(names), &StorageField::name);
  return split_name(key, names).has_value();
}

Tensor parse_storage(std::string_view name, std::string text) {
  std::erase_if(text, [](char letter) { return letter == ' ' || letter == '['; });
  for (std::size_t at = text.find("],"); at != std::string::npos; at = text.find("],", at)) text[at + 1] = ';';
  std::erase(text, ']');
  const bool is_descale = name.ends_with("descale");
  const std::vector<std::string> rows = split(text, ';');
  const Index columns = std::ssize(split(rows.front(), ','));
  std::vector<double> values;
  for (const std::string& row : rows) {
    const std::vector<std::string> items = split(row, ',');
    if (std::ssize(items) != columns) throw InputError(fmt::format("{} must have rows of one length", name));
    for (const std::string& item : items) {
      const double value = values.emplace_back(parse_number(item));
      if (!is_descale && !(std::abs(value) <= 0x1p53 && value == std::trunc(value)))
        throw InputError(fmt::format("{} must hold integers, got '{}'", name, item));
    }
  }
  const bool has_rows = rows.size() > 1 || name == "block_table";
  return Tensor::from_values(is_descale ? DType::fp64 : DType::i64,
                             has_rows ? Dims{std::ssize(rows), columns} : Dims{columns}, values);
}

std::optional<Window> saved_window(const LayerReader& reader, const std::string& name) {
  const auto text = [](const std::optional<NamedTensor>& saved) {
    return saved ? fmt::to_string(fmt::join(saved->value.values(), ",")) : "-1";
  };
  if (const auto pair = reader.tensor(name)) return parse_window(text(pair));
  const std::array sides{reader.tensor(name + ".0"), reader.tensor(name + ".1")};
  if (!sides[0] && !sides[1]) return std::nullopt;
  return parse_window(text(sides[0]) + ',' + text(sides[1]));
}

void adopt_scalars(Dump& dump) {
  std::erase_if(dump.tensors, [&](const auto& entry) {
    const auto& [name, stored] = entry;
    const auto* tensor = std::get_if<Tensor>(&stored);
    if (tensor == nullptr || tensor->numel() != 1) return false;
    const double value = tensor->at({});
    const auto setting = setting_of(name, value);
    if (!setting || !dump.settings.insert(*setting).second) return false;
    if (setting->first != name) dump.add_alias(name, setting->first);
    return true;
  });
}

DType parse_float_dtype(std::string_view name) {
  constexpr std::string_view module = "torch.";
  const DType dtype = parse_dtype(name.starts_with(module) ? name.substr(module.size()) : name);
  if (!is_float(dtype)) throw InputError(fmt::format("the dtype must be bf16, fp16 or fp32, got {}", name));
  return dtype;
}

CallSettings complete_settings(const CallSettings& given, const LayerReader& reader) {
  CallSettings settings = given;
  if (reader.dump().is_format_2) add_settings_of_format_2(reader, settings);
  add_causal(given, reader, settings);
  settings.mask = given_or_stored(given.mask, reader.setting("mask"), as_it_is);
  for (const ScoreField& field : score_fields()) {
    if (const auto number = field.as<ScoreField::Number>()) {
      settings.terms.*number =
          given_or_stored(given.terms.*number, reader.setting(std::string(field.name)), parse_number);
    }
  }
  settings.layout = given_or_stored(given.layout, reader.setting("layout"), parse_layout);
  settings.out_layout = given_or_stored(given.out_layout, reader.setting("out_layout"), parse_layout);
  settings.dtype = given_or_stored(given.dtype, reader.setting("dtype"), parse_float_dtype);
  add_library_settings(reader, given, settings);
  return settings;
}

Profile output_profile(const CallSettings& given, const LayerReader& reader, const std::string& output_suffix,
                       const Problem& problem) {
  auto stored = reader.setting("profile" + output_suffix);
  if (!stored) stored = reader.setting("profile");
  // Built-in profiles only: a file from elsewhere must not make us open another.
  return given_or_stored(given.profile, stored, named_profile).value_or(default_profile(problem));
}

}  // namespace attnparity::inline call
