#include "scenarios/run.hpp"

#include <algorithm>

#include "framework/core/words.hpp"
#include "reference/reference.hpp"
#include "tools/cli/commands.hpp"

namespace attnparity::cli {

ExitCode execute(const RunCommand& command) {
  return report_on(command.reporting, {command.scenario}, [&](const Progress& progress) {
    const Scenario scenario = load_scenario(command.scenario, command.overrides);
    const auto names = command.backends ? split(*command.backends, ',') : scenario.backends;
    const auto owned = make_backends(names, command.backend_options);
    std::vector<Backend*> backends(owned.size());
    std::ranges::transform(owned, backends.begin(), [](const auto& backend) { return backend.get(); });
    const RunOptions options{.aligned = command.backend_options.aligned, .progress = progress};
    return run_scenario(scenario, backends, make_oracle, options);
  });
}

}  // namespace attnparity::cli
