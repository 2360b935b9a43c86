#include "tools/cli/tolerance.hpp"

#include <algorithm>

#include "framework/core/error.hpp"
#include "framework/core/words.hpp"
#include "tools/tolerance/reports.hpp"

namespace attnparity::cli {
namespace {

namespace fs = std::filesystem;

/// A JSON file, a built-in's name, or a bare word that names no file and so was meant for one.
bool names_a_scenario(const std::vector<fs::path>& inputs) {
  if (inputs.size() != 1) return false;
  const fs::path& input = inputs.front();
  if (input.has_extension()) return input.extension().string().starts_with(".json");
  std::error_code unreadable;
  return !fs::exists(input, unreadable) ||
         std::ranges::count(builtin_scenarios(), input.string(), &ScenarioInfo::name) > 0;
}

void require_fitting_flags(const ToleranceCommand& command, bool is_scenario) {
  const CheckOptions& settings = command.settings;
  const bool describes_a_dump = settings.mask || settings.causal || settings.scale || settings.softcap ||
                                settings.layout || settings.out_layout || settings.dtype || settings.mask_axes ||
                                settings.masked_at || !settings.renames.empty();
  if (is_scenario && describes_a_dump) {
    throw InputError("flags such as --mask, --scale and --dtype describe a dump; change a scenario with --set");
  }
  if (!is_scenario && !command.overrides.empty()) {
    throw InputError("--set changes a scenario, and " + command.inputs.front() + " is read as a dump");
  }
}

}  // namespace

ExitCode execute(const ToleranceCommand& command) {
  const std::vector<fs::path> files(command.inputs.begin(), command.inputs.end());
  const bool is_scenario = names_a_scenario(files);
  require_fitting_flags(command, is_scenario);
  ToleranceRequest request{.backend_options = command.backend_options, .try_faults = !command.skip_faults};
  if (command.backends) request.backends = split(*command.backends, ',');
  std::vector<fs::path> inputs = files;
  if (command.profile) {
    request.profile = load_profile(*command.profile);
    inputs.emplace_back(*command.profile);
  }
  return report_on(command.reporting, inputs, [&](const Progress& progress) {
    request.progress = progress;
    return is_scenario ? scenario_tolerances(load_scenario(command.inputs.front(), command.overrides), request)
                       : dump_tolerances(read_dumps(files, command.settings.renames), command.settings, request);
  });
}

}  // namespace attnparity::cli
