#pragma once

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <CLI/CLI.hpp>
#include <map>
#include <memory>

#include "framework/core/error.hpp"
#include "framework/core/names.hpp"
#include "reports/text.hpp"
#include "tools/cli/command_line.hpp"
#include "tools/cli/reporting.hpp"

// The headers of this folder are all included by command_line.cpp alone: CLI11 is slow to compile.

namespace attnparity::cli {

/// These options change no result, so a replay leaves them out.
inline constexpr const char* reporting_group = "Reporting";

inline std::string replay_command(const CLI::App& command) {
  std::vector<std::string> words{"attnparity", command.get_name()};
  for (const CLI::Option* option : command.get_options()) {
    if (option->get_group() == reporting_group) continue;
    for (const std::string& value : option->results()) {
      if (option->get_positional()) {
        words.push_back(value.starts_with('-') ? "./" + value : value);
      } else if (option->get_items_expected_max() == 0) {
        words.push_back(value == "true" ? option->get_name() : fmt::format("{}={}", option->get_name(), value));
      } else {
        words.insert(words.end(), {option->get_name(), value});
      }
    }
  }
  return shell_command(words);
}

/// A subcommand that fills a Command, and leaves its execution in `action` if the user chose it.
template <class Command>
std::pair<CLI::App&, Command&> add_command(CLI::App& program, Action& action, const char* name, const char* summary) {
  auto command = std::make_shared<Command>();
  CLI::App& app = *program.add_subcommand(name, summary);
  app.callback([&action, &app, command] {
    if constexpr (requires { command->reporting; }) command->reporting.replay = replay_command(app);
    action = [command] { return execute(*command); };
  });
  return {app, *command};
}

template <class Target, class Choice>
void add_choice(CLI::App& app, const std::string& flag, Target& target, const std::map<std::string, Choice>& choices,
                const std::string& help) {
  std::vector<std::string> names(choices.size());
  std::ranges::transform(choices, names.begin(), [](const auto& choice) { return choice.first; });
  const auto choose = [&target, choices, flag, names](const std::string& name) {
    if (!choices.contains(name)) throw InputError(unknown_name_message(flag, name, names));
    target = choices.at(name);
  };
  app.add_option_function<std::string>(flag, choose, help)->type_name(fmt::format("{}", fmt::join(names, "|")));
}

inline void add_reporting(CLI::App& app, Reporting& reporting) {
  for (const ReportFormat& format : report_formats()) {
    const auto add_file = [&reporting, &format](const std::string& path) {
      reporting.files.push_back({&format, path});
    };
    const std::string help = fmt::format("Save {}; - is standard output", format.description);
    app.add_option_function<std::string>(fmt::format("--{}", format.name), add_file, help)
        ->type_name("FILE")
        ->group(reporting_group);
  }
  app.add_option("--threads", reporting.threads, "Threads to use (default: every core)")
      ->type_name("N")
      ->group(reporting_group);
}

}  // namespace attnparity::cli
