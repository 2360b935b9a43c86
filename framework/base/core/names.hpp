#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "framework/base/core/error.hpp"

namespace attnparity::inline base {

/// "unknown KIND 'NAME'", then the nearest of `known` if one is close, then all of them.
std::string unknown_name_message(std::string_view kind, std::string_view name, const std::vector<std::string>& known);

/// The entry whose `name_of` is `name`. Throws InputError, with that message, if there is none.
const auto& find_named(std::string_view kind, std::string_view name, const auto& entries, auto name_of) {
  std::vector<std::string> known;
  for (const auto& entry : entries) {
    if (known.emplace_back(std::invoke(name_of, entry)) == name) return entry;
  }
  throw InputError(unknown_name_message(kind, name, known));
}

}  // namespace attnparity::inline base
