#include "scenarios/run.hpp"

#include <fmt/format.h>

#include "framework/core/error.hpp"
#include "framework/gate/gate.hpp"
#include "reference/reference.hpp"
#include "tools/cli/commands.hpp"
#include "tools/cli/small_cases.hpp"

namespace attnparity::cli {
namespace {

Report unsupported_report(const Scenario& scenario, const Lineup& lineup) {
  Report report;
  report.provenance.title = scenario.name;
  for (const auto& backend : lineup.owned) {
    report.results.push_back(unsupported_result(*backend, scenario.name, *scenario.unsupported));
  }
  return report;
}

RunOptions run_options(const RunCommand& command, const Lineup& lineup, const Progress& progress) {
  return {.aligned = command.backend_options.aligned,
          .progress = progress,
          .investigation = saving_small_cases(command.failure_folder, lineup, command.backend_options)};
}

Report run_dump(const RunCommand& command, const Progress& progress) {
  if (!command.overrides.empty()) {
    throw InputError(fmt::format("--set changes a scenario, and {} is a dump", command.scenario));
  }
  const Problem problem = read_dumped_problem(command.scenario);
  const Lineup lineup = make_lineup(command.selection, {"flash", "flex", "math"}, command.backend_options);
  return run_problem(std::filesystem::path(command.scenario).filename(), problem, lineup.backends(), make_oracle,
                     run_options(command, lineup, progress));
}

}  // namespace

ExitCode execute(const RunCommand& command) {
  return report_on(command.reporting, {command.scenario}, [&](const Progress& progress) {
    if (command.scenario.ends_with(".safetensors")) return run_dump(command, progress);
    const Scenario scenario = load_scenario(command.scenario, command.overrides);
    const Lineup lineup = make_lineup(command.selection, scenario.backends, command.backend_options);
    if (scenario.unsupported) return unsupported_report(scenario, lineup);
    return run_scenario(scenario, lineup.backends(), make_oracle, run_options(command, lineup, progress));
  });
}

}  // namespace attnparity::cli
