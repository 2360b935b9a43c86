#include "framework/dump/settings.hpp"

#include <fmt/format.h>

#include <charconv>

#include "framework/core/error.hpp"

namespace attnparity {
namespace {

double parse_number(const std::string& text) {
  double number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc{} || end != text.data() + text.size()) {
    throw InputError(fmt::format("must be a number, got '{}'", text));
  }
  return number;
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

/// The setting that a saved number stands for, if its name is that of one.
std::optional<Metadata::value_type> setting_of(const std::string& name, double value) {
  const std::string prefix = name.substr(0, name.rfind('.') + 1);
  const std::string word = name.substr(prefix.size());
  if (word == "scale") return {{name, fmt::format("{}", value)}};
  if (word == "softcap") return {{name, value == 0 ? "none" : fmt::format("{}", value)}};  // As in FlashAttention.
  if (word == "is_causal") return {{prefix + "causal", value == 0 ? "none" : "top-left"}};
  if (word == "causal") return {{name, value == 0 ? "none" : "true"}};
  return std::nullopt;
}

}  // namespace

bool names_a_setting(std::string_view key) {
  return split_name(key, {"mask", "causal", "scale", "softcap", "layout", "out_layout", "dtype", "profile"})
      .has_value();
}

void adopt_scalars(Dump& dump) {
  std::erase_if(dump.tensors, [&](const auto& entry) {
    const auto& [name, stored] = entry;
    const auto* tensor = std::get_if<Tensor>(&stored);
    if (tensor == nullptr || tensor->numel() != 1) return false;
    const double value = tensor->at({});
    if (name == "dropout_p" || name.ends_with(".dropout_p")) {
      const std::string prefix = name.substr(0, name.rfind('.') + 1);
      if (value == 0 || (!prefix.empty() && !dump.tensors.contains(prefix + "q"))) return value == 0;
      throw InputError(
          fmt::format("{0}: {1} is {2}, and a call with dropout cannot be judged. If it was off, as in eval mode, give "
                      "--ignore {1}",
                      dump.name, dump.saved_name(name), value));
    }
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
  const auto causal = reader.setting("causal");
  settings.causal_without_alignment = !given.causal && causal && causal->value == "true";
  if (!settings.causal_without_alignment) settings.causal = given_or_stored(given.causal, causal, parse_alignment);
  settings.mask = given_or_stored(given.mask, reader.setting("mask"), [](const std::string& text) { return text; });
  settings.scale = given_or_stored(given.scale, reader.setting("scale"), parse_number);
  settings.softcap = given_or_stored(given.softcap, reader.setting("softcap"), parse_number);
  settings.layout = given_or_stored(given.layout, reader.setting("layout"), parse_layout);
  settings.out_layout = given_or_stored(given.out_layout, reader.setting("out_layout"), parse_layout);
  settings.dtype = given_or_stored(given.dtype, reader.setting("dtype"), parse_float_dtype);
  return settings;
}

Profile output_profile(const CallSettings& given, const LayerReader& reader, const std::string& output_suffix) {
  auto stored = reader.setting("profile" + output_suffix);
  if (!stored) stored = reader.setting("profile");
  // Built-in profiles only: a file from elsewhere must not make us open another.
  return given_or_stored(given.profile, stored, named_profile).value_or(Profile{});
}

}  // namespace attnparity
