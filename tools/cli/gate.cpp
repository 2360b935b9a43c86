#include "framework/runs/gate/gate.hpp"

#include <fmt/format.h>

#include <filesystem>

#include "framework/base/core/error.hpp"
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
  const Invocation again = command.reporting.invocation.without({"--update-baseline"});
  const Invocation whole = again.without({"--shard"});
  options.investigation = saving_small_cases(command.failure_folder, lineup, whole);
  options.replay = whole.text();
  options.replay_case = [&](const std::string& case_name, const std::string& backend) {
    const Invocation one_case = on_one_backend(whole, backend, lineup).with("--case", case_name);
    const bool has_entries = options.baseline && has_backend(*options.baseline, backend);
    return (has_entries ? one_case : one_case.without({"--baseline"})).text();
  };
  Report report = run_gate(suite, lineup.backends(), make_oracle, options);
  report.provenance.replay = again.text();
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
