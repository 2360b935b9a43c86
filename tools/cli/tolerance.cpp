#include "framework/base/core/words.hpp"
#include "tools/cli/commands.hpp"
#include "tools/wiring/tolerance_reports.hpp"

namespace attnparity::cli {

ExitCode execute(const ToleranceCommand& command) {
  const Source& source = command.source;
  ToleranceRequest request{.try_faults = !command.skip_faults};
  if (command.backends) request.backends = split(*command.backends, ',');
  std::vector<std::filesystem::path> inputs = source.paths();
  if (command.profile) {
    request.profile = load_profile(*command.profile);
    inputs.emplace_back(*command.profile);
  }
  return report_on(command.reporting, inputs, [&](const Progress& progress) {
    request.progress = progress;
    if (is_scenario(source)) return scenario_tolerances(load_scenario(source.names.front(), source.overrides), request);
    return dump_tolerances(read_dumps(source.paths(), source.settings.naming), source.settings, request);
  });
}

}  // namespace attnparity::cli
