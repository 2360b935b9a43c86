#include "tools/cli/command_line.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <CLI/CLI.hpp>

#include "framework/base/core/error.hpp"
#include "framework/base/core/names.hpp"
#include "framework/base/core/version.hpp"
#include "tools/cli/commands.hpp"
#include "tools/cli/console.hpp"
#include "tools/cli/options/check.hpp"
#include "tools/cli/options/gate.hpp"
#include "tools/cli/options/shared.hpp"
#include "tools/cli/options/source.hpp"
#include "tools/cli/options/tolerance.hpp"

namespace attnparity::cli {
namespace {

constexpr const char* exit_codes = R"(Exit codes:
  0  all that was asked was judged or excused, and all of it is rounding noise
  1  a backend failed, crashed or fell behind its baseline, or two forms of a mask disagree
  2  bad usage or input
  3  nothing failed, but a result is inconclusive, or something that was asked could not be judged

Start with: attnparity run flex-vs-sdpa)";

/// CLI11 would read an empty value, as an unset shell variable gives, as if the option were absent.
void refuse_empty_values(CLI::App& app) {
  for (CLI::Option* option : app.get_options()) {
    option->check([](const std::string& value) { return std::string(value.empty() ? "must not be empty" : ""); });
  }
}

void add_run(CLI::App& program, Action& action) {
  auto [app, run] =
      add_command<RunCommand>(program, action, "run", "Run backends on a scenario or a dump, and judge them");
  add_source(app, "SCENARIO", run.source);
  add_backend_options(app, run.selection, run.backend_options, "the scenario's own");
  app.add_flag("--aligned", run.backend_options.aligned, "Give flash and flex one tile size, order and arithmetic");
  add_sample_rows(app, run.sample_rows);
  add_dump_options(app, run.source.settings);
  add_reporting(app, run.reporting);
  add_save_failures(app, run.failure_folder);
}

void add_list(CLI::App& program, Action& action) {
  auto [app, list] = add_command<ListCommand>(program, action, "list", "Name and describe what is built in");
  app.add_option("TOPIC", list.topic, fmt::format("Only one of: {}", fmt::join(list_topics(), ", ")))->type_name("");
}

void add_selftest(CLI::App& program, Action& action) {
  auto [app, selftest] = add_command<SelftestCommand>(program, action, "selftest",
                                                      "Compare the kernels on a GPU and on the host, bit for bit");
  add_verbose(app, selftest.verbose);
}

std::vector<std::string> command_names(CLI::App& program) {
  std::vector<std::string> names;
  for (const CLI::App* command : program.get_subcommands({})) names.push_back(command->get_name());
  return names;
}

std::string unexpected_argument_message(CLI::App& program) {
  const std::vector<CLI::App*> chosen = program.get_subcommands();
  const std::string word = program.remaining(/*recurse=*/true).front();
  if (!word.starts_with('-')) {
    if (chosen.empty()) return unknown_name_message("command", word, command_names(program));
    return fmt::format("{}: unexpected argument '{}'", chosen.front()->get_name(), word);
  }
  std::vector<std::string> flags;
  for (const CLI::Option* option : (program.remaining().empty() ? *chosen.front() : program).get_options()) {
    if (!option->get_positional()) flags.push_back(option->get_name());
  }
  return unknown_name_message("option", word.substr(0, word.find('=')), flags);
}

Action printing(const std::string& text) {
  return [text] {
    write_output(text);
    return ExitCode::success;
  };
}

}  // namespace

Action parse_command_line(int argc, const char* const* argv) {
  CLI::App program("Tells whether attention implementations differ by rounding or by a bug.", "attnparity");
  Action action;
  add_run(program, action);
  add_check(program, action);
  add_diff(program, action);
  add_gate(program, action);
  add_tolerance(program, action);
  add_report(program, action);
  add_list(program, action);
  add_selftest(program, action);
  for (CLI::App* command : program.get_subcommands({})) refuse_empty_values(*command);
  program.set_version_flag("--version", fmt::format("attnparity {}\n", version()), "Print the version and exit");
  program.require_subcommand(0, 1)->footer(exit_codes);
  try {
    program.parse(argc, argv);
  } catch (const CLI::CallForVersion& request) {
    return printing(request.what());
  } catch (const CLI::CallForHelp&) {
    return printing(program.help());
  } catch (const CLI::ParseError& error) {
    throw InputError(program.remaining_size(/*recurse=*/true) > 0 ? unexpected_argument_message(program)
                                                                  : error.what());
  }
  if (action) return action;
  throw InputError(fmt::format("name a command: {}; see attnparity --help", fmt::join(command_names(program), ", ")));
}

}  // namespace attnparity::cli
