#include "framework/gate/gate.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>

#include "framework/core/error.hpp"
#include "reference/reference.hpp"
#include "reports/text.hpp"
#include "scenarios/suite.hpp"
#include "tools/cli/commands.hpp"
#include "tools/cli/console.hpp"
#include "tools/cli/small_cases.hpp"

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

bool has_backend(const Baseline& baseline, const std::string& backend) {
  return std::ranges::any_of(baseline, [&](const auto& entry) { return entry.second.backend == backend; });
}

/// A baseline with nothing about these backends would pass them unseen. But one backend may be held to the entries of
/// one other, as when a kernel is replaced.
Baseline adopt(const Baseline& baseline, const Lineup& lineup, const std::string& path,
               std::vector<std::string>& notes) {
  const auto is_known = [&](const auto& backend) { return has_backend(baseline, backend->name()); };
  if (std::ranges::any_of(lineup.owned, is_known)) return baseline;
  const std::string other = baseline.empty() ? "" : baseline.begin()->second.backend;
  const auto is_of_other = [&](const auto& entry) { return entry.second.backend == other; };
  const std::string name = lineup.owned.front()->name();
  if (baseline.empty() || lineup.owned.size() > 1 || !std::ranges::all_of(baseline, is_of_other)) {
    throw InputError(fmt::format("{} has no entry for {}; add them with --update-baseline", path, name));
  }
  notes.push_back(fmt::format("The baseline has only {}, so {} was held to those entries.", other, name));
  Baseline adopted;
  for (auto [key, entry] : baseline) {
    entry.backend = name;
    add_measurements(adopted, {entry});
  }
  return adopted;
}

std::optional<Baseline> open_baseline(const GateCommand& command, const Lineup& lineup,
                                      std::vector<std::string>& notes) {
  if (!command.baseline) return std::nullopt;
  const std::string& path = *command.baseline;
  if (!command.update_baseline) return adopt(load_baseline(path), lineup, path, notes);
  require_writable(path);
  return fs::exists(path) ? load_baseline(path) : Baseline{};
}

Report run(const GateCommand& command, const Progress& progress) {
  GateOptions options{.case_patterns = command.case_patterns,
                      .shard = parse_shard(command.shard),
                      .require_all = command.require_all,
                      .progress = progress};
  const Suite suite = load_suite(command.suite, command.overrides);
  const Lineup lineup = make_lineup(command.selection, {"flash", "flex", "math", "eager"}, command.backend_options);
  std::vector<std::string> notes;
  options.baseline = open_baseline(command, lineup, notes);
  options.updates_baseline = command.update_baseline;
  options.investigation = saving_small_cases(command.failure_folder, lineup, command.backend_options);
  const Replays replays(command, lineup);
  options.replay = replays.whole_run();
  options.replay_case = [&](const std::string& case_name, const std::string& backend) {
    return replays.one_case(case_name, backend, options.baseline && has_backend(*options.baseline, backend));
  };
  Report report = run_gate(suite, lineup.backends(), make_oracle, options);
  report.notes.insert(report.notes.end(), notes.begin(), notes.end());
  return report;
}

std::string update_message(const std::string& path, bool updated) {
  if (updated) return fmt::format("Updated {}.\n", path);
  return fmt::format(
      "{} was not updated: that takes a run in which something passes and nothing fails. To accept a loss, delete its "
      "entries, or the file.\n",
      path);
}

}  // namespace

ExitCode execute(const GateCommand& command) {
  if (command.print) {
    write_output(render_suite(select_cases(load_suite(command.suite), command.case_patterns)));
    return ExitCode::success;
  }
  std::vector<fs::path> inputs(command.selection.plugins.begin(), command.selection.plugins.end());
  inputs.emplace_back(command.suite);
  if (command.baseline) inputs.emplace_back(*command.baseline);
  bool updated = false;
  const ExitCode code = report_on(command.reporting, inputs, [&](const Progress& progress) {
    Report report = run(command, progress);
    updated = command.update_baseline && update_baseline(*command.baseline, report);
    return report;
  });
  if (command.update_baseline) write_status(update_message(printable(*command.baseline), updated));
  return code;
}

}  // namespace attnparity::cli
