#include "framework/gate/gate.hpp"

#include <fmt/format.h>

#include <filesystem>

#include "framework/core/error.hpp"
#include "reference/reference.hpp"
#include "reports/text.hpp"
#include "scenarios/suite.hpp"
#include "tools/cli/commands.hpp"
#include "tools/cli/console.hpp"
#include "tools/cli/small_cases.hpp"
#include "tools/wiring/baseline_file.hpp"

namespace attnparity::cli {
namespace {

namespace fs = std::filesystem;

/// Writes the commands that repeat the run, or a part of it. None of them updates a baseline.
class Replays {
 public:
  Replays(const GateCommand& command, const Lineup& lineup) : command_(command), lineup_(lineup) {}

  std::string whole_run() const {
    Words words = start();
    if (command_.selection.names) add(words, "--backends", {*command_.selection.names});
    add(words, "--plugin", command_.selection.plugins);
    add(words, "--case", command_.case_patterns);
    return finish(words, /*with_baseline=*/true);
  }

  std::string one_case(const std::string& case_name, const std::string& backend, bool with_baseline) const {
    Words words = start();
    add(words, "--backends", {backend});
    if (lineup_.plugin_of.contains(backend)) add(words, "--plugin", {lineup_.plugin_of.at(backend)});
    add(words, "--case", {case_name});
    return finish(words, with_baseline);
  }

 private:
  using Words = std::vector<std::string>;

  static void add(Words& words, const char* flag, const Words& values) {
    for (const std::string& value : values) words.insert(words.end(), {flag, value});
  }

  Words start() const { return {"attnparity", "gate", (command_.suite.starts_with('-') ? "./" : "") + command_.suite}; }

  std::string finish(Words words, bool with_baseline) const {
    const BackendOptions& options = command_.backend_options;
    add(words, "--set", command_.overrides);
    if (options.device != DeviceChoice::automatic) {
      add(words, "--device", {options.device == DeviceChoice::cuda ? "cuda" : "host"});
    }
    if (options.timeout_seconds != GateCommand::default_timeout_seconds) {
      add(words, "--timeout", {fmt::to_string(options.timeout_seconds)});
    }
    if (command_.baseline && with_baseline) add(words, "--baseline", {*command_.baseline});
    if (command_.require_all) words.emplace_back("--require-all");
    return shell_command(words);
  }

  const GateCommand& command_;
  const Lineup& lineup_;
};

BaselineFile baseline_file(const GateCommand& command) {
  return {command.baseline.value(), command.update_baseline, "--update-baseline"};
}

Report run(const GateCommand& command, const Progress& progress) {
  GateOptions options{.case_patterns = command.case_patterns,
                      .shard = parse_shard(command.shard),
                      .require_all = command.require_all,
                      .progress = progress};
  const Suite suite = load_suite(command.suite, command.overrides, command.case_patterns);
  const Lineup lineup = make_lineup(command.selection, {"flash", "flex", "math", "eager"}, command.backend_options);
  options.sources = lineup.sources;
  Report of_baseline;
  if (command.baseline) baseline_file(command).open(lineup.backends(), lineup.whole_plugins, options, of_baseline);
  options.investigation = saving_small_cases(command.failure_folder, lineup, command.backend_options);
  const Replays replays(command, lineup);
  options.replay = replays.whole_run();
  options.replay_case = [&](const std::string& case_name, const std::string& backend) {
    return replays.one_case(case_name, backend, options.baseline && has_backend(*options.baseline, backend));
  };
  Report report = run_gate(suite, lineup.backends(), make_oracle, options);
  lineup.add_to(report, command.backend_options);
  add_items_and_notes(of_baseline, report);
  return report;
}

}  // namespace

ExitCode execute(const GateCommand& command) {
  if (command.print) {
    if (!command.reporting.files.empty()) throw InputError("--print runs nothing, so there is no report to save");
    write_output(render_suite(select_cases(load_suite(command.suite), command.case_patterns)));
    return ExitCode::success;
  }
  std::vector<fs::path> inputs(command.selection.plugins.begin(), command.selection.plugins.end());
  inputs.emplace_back(command.suite);
  if (command.baseline) inputs.emplace_back(*command.baseline);
  std::string update_message;
  const auto update = [&](const Report& report) {
    if (command.update_baseline) update_message = baseline_file(command).update(report);
  };
  const ExitCode code =
      report_on(command.reporting, inputs, [&](const Progress& progress) { return run(command, progress); }, update);
  if (!update_message.empty()) write_status(printable(update_message) + '\n');
  return code;
}

}  // namespace attnparity::cli
