#pragma once

#include <cstddef>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>

namespace attnparity::inline base {

struct JsonRules {
  bool comments = false;  ///< Allows both kinds that C++ has.
  std::size_t max_values = 1'000'000;
};

/// Parses JSON from a user's file. Throws InputError for bad syntax, a repeated key, more than 16 levels or too
/// many values, and does so before it builds anything.
nlohmann::json parse_guarded_json(std::string_view text, const JsonRules& rules = {});

/// The "format" of a JSON object, wherever that key stands. Empty for any other text. It builds nothing.
std::string json_format(std::string_view text);

/// The start of `value`'s text, to quote in a message.
std::string json_excerpt(const nlohmann::json& value);

}  // namespace attnparity::inline base
