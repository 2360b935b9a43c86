#include "tools/cli/invocation.hpp"

#include <algorithm>
#include <utility>

#include "reports/text.hpp"

namespace attnparity::cli {

Invocation::Argument positional(const std::string& value) {
  return {"", {value.starts_with('-') ? "./" + value : value}};
}

Invocation Invocation::also(const std::string& option, const std::string& value) const {
  Invocation changed = *this;
  changed.arguments.push_back({option, {option, value}});
  return changed;
}

Invocation Invocation::with(const std::string& option, const std::string& value) const {
  return without({option}).also(option, value);
}

Invocation Invocation::without(std::initializer_list<std::string_view> options) const {
  Invocation changed = *this;
  std::erase_if(changed.arguments, [&](const Argument& own) { return std::ranges::count(options, own.option) > 0; });
  return changed;
}

Invocation Invocation::on_file(std::string other_command, const std::string& file,
                               std::initializer_list<std::string_view> kept) const {
  Invocation other{std::move(other_command), {positional(file)}};
  std::ranges::copy_if(arguments, std::back_inserter(other.arguments),
                       [&](const Argument& own) { return std::ranges::count(kept, own.option) > 0; });
  return other;
}

std::string Invocation::text() const {
  std::vector<std::string> words{"attnparity", command};
  for (const Argument& argument : arguments) words.insert(words.end(), argument.words.begin(), argument.words.end());
  return shell_command(words);
}

}  // namespace attnparity::cli
