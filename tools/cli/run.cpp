#include "scenarios/run.hpp"

#include "framework/gate/gate.hpp"
#include "reference/reference.hpp"
#include "tools/cli/commands.hpp"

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

}  // namespace

ExitCode execute(const RunCommand& command) {
  return report_on(command.reporting, {command.scenario}, [&](const Progress& progress) {
    const Scenario scenario = load_scenario(command.scenario, command.overrides);
    const Lineup lineup = make_lineup(command.selection, scenario.backends, command.backend_options);
    if (scenario.unsupported) return unsupported_report(scenario, lineup);
    const RunOptions options{.aligned = command.backend_options.aligned, .progress = progress};
    return run_scenario(scenario, lineup.backends(), make_oracle, options);
  });
}

}  // namespace attnparity::cli
