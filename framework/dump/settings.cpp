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

}  // namespace

bool names_a_setting(std::string_view key) {
  return split_name(key, {"mask", "causal", "scale", "softcap", "layout", "profile"}).has_value();
}

CallSettings complete_settings(const CallSettings& given, const LayerReader& reader) {
  return {.mask = given_or_stored(given.mask, reader.setting("mask"), [](const std::string& text) { return text; }),
          .causal = given_or_stored(given.causal, reader.setting("causal"), parse_alignment),
          .scale = given_or_stored(given.scale, reader.setting("scale"), parse_number),
          .softcap = given_or_stored(given.softcap, reader.setting("softcap"), parse_number),
          .layout = given_or_stored(given.layout, reader.setting("layout"), parse_layout),
          .profile = given.profile};
}

Profile output_profile(const CallSettings& given, const LayerReader& reader, const std::string& output_suffix) {
  auto stored = reader.setting("profile" + output_suffix);
  if (!stored) stored = reader.setting("profile");
  // Built-in profiles only: a file from elsewhere must not make us open another.
  return given_or_stored(given.profile, stored, named_profile).value_or(Profile{});
}

}  // namespace attnparity
