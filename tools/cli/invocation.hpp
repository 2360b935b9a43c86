#pragma once

#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

namespace attnparity::cli {

/// A command line of this program. Every command that a report offers is the user's own, with some of it changed.
struct Invocation {
  struct Argument {
    std::string option;              ///< Empty for a positional one.
    std::vector<std::string> words;  ///< As typed, with the option.
  };

  std::string command;
  std::vector<Argument> arguments = {};

  /// With `value` after those that the option has.
  Invocation also(const std::string& option, const std::string& value) const;
  /// With `value` in place of whatever the option had.
  Invocation with(const std::string& option, const std::string& value) const;
  Invocation without(std::initializer_list<std::string_view> options) const;
  /// Another command, on `file`, with those of the `kept` options that this one has.
  Invocation on_file(std::string other_command, const std::string& file,
                     std::initializer_list<std::string_view> kept = {}) const;
  /// As a shell takes it.
  std::string text() const;
};

/// A file's name, written so that it cannot be taken for an option.
Invocation::Argument positional(const std::string& value);

}  // namespace attnparity::cli
