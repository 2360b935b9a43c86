#pragma once

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <CLI/CLI.hpp>
#include <map>
#include <memory>

#include "framework/base/core/error.hpp"
#include "framework/base/core/names.hpp"
#include "reports/text.hpp"
#include "tools/cli/command_line.hpp"
#include "tools/cli/reporting.hpp"

// The headers of this folder are all included by command_line.cpp alone: CLI11 is slow to compile.

namespace attnparity::cli {

/// These options change no result, so a replay leaves them out.
inline constexpr const char* reporting_group = "Reporting";

inline Invocation invocation_of(const CLI::App& command) {
  Invocation invocation{command.get_name()};
  for (const CLI::Option* option : command.get_options()) {
    if (option->get_group() == reporting_group) continue;
    const std::string name = option->get_name();
    for (const std::string& value : option->results()) {
      if (option->get_positional()) {
        invocation.arguments.push_back(positional(value));
      } else if (option->get_items_expected_max() == 0) {
        invocation.arguments.push_back({name, {value == "true" ? name : fmt::format("{}={}", name, value)}});
      } else {
        invocation.arguments.push_back({name, {name, value}});
      }
    }
  }
  return invocation;
}

/// A subcommand that fills a Command, and leaves its execution in `action` if the user chose it.
template <class Command>
std::pair<CLI::App&, Command&> add_command(CLI::App& program, Action& action, const char* name, const char* summary) {
  auto command = std::make_shared<Command>();
  CLI::App& app = *program.add_subcommand(name, summary);
  app.callback([&action, &app, command] {
    if constexpr (requires { command->reporting; }) command->reporting.invocation = invocation_of(app);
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

inline void add_verbose(CLI::App& app, bool& verbose) {
  app.add_flag("--verbose", verbose, "Print the whole report, not only one screen")->group(reporting_group);
}

inline void add_reporting(CLI::App& app, Reporting& reporting) {
  add_verbose(app, reporting.verbose);
  for (const ReportFormat* format : report_formats) {
    const auto add_file = [&reporting, format](const std::string& path) { reporting.files.push_back({format, path}); };
    const std::string help = fmt::format("Save {}; - is standard output", format->description);
    app.add_option_function<std::string>(fmt::format("--{}", format->name), add_file, help)
        ->type_name("FILE")
        ->group(reporting_group);
  }
  app.add_option("--threads", reporting.threads, "Threads to use (default: every core)")
      ->type_name("N")
      ->group(reporting_group);
}

}  // namespace attnparity::cli
