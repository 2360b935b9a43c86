#pragma once

#include <optional>
#include <string>
#include <vector>

#include "framework/dump/unread.hpp"

namespace attnparity {

/// What a saved value holds, with false as 0; nothing if that cannot be said in numbers.
using Numbers = std::optional<std::vector<double>>;

/// Of text such as "(8, 0)", "True" or "None".
Numbers numbers_in(const std::string& text);

struct SettingContext {
  const Problem& problem;
  const CallSettings& given;    ///< By the user, which overrides the file.
  const CallSettings& applied;  ///< With what the file added.
};

/// Whether the last part of `name` is one by which libraries change the maths of attention.
bool changes_the_maths(const std::string& name);

/// The item, without its name, if `name` is such a one and its value would change the call.
std::optional<Unread> unapplied_setting(const LayerReader& reader, const std::string& name, const Numbers& value,
                                        const SettingContext& context);

/// Whether the call already keeps within these lengths of its sequences, or these offsets of them.
bool keeps_within_lengths(const Problem& problem, std::vector<double> lengths, bool may_be_of_queries);

}  // namespace attnparity
