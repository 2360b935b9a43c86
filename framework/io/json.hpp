#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>

namespace attnparity {

/// Parses JSON from a user's file. Throws InputError for bad syntax, a repeated key, more than 16 levels or more
/// than a million values, and does so before it builds anything.
nlohmann::json parse_guarded_json(std::string_view text);

/// The start of `value`'s text, to quote in a message.
std::string json_excerpt(const nlohmann::json& value);

}  // namespace attnparity
