#include <fmt/format.h>

#include <cmath>

#include "framework/core/error.hpp"
#include "reference/reference.hpp"
#include "tools/cli/commands.hpp"

namespace attnparity::cli {
namespace {

void require_tolerance(std::string_view flag, double value) {
  if (std::isfinite(value) && value >= 0) return;
  throw InputError(fmt::format("{} must be a finite number from 0 up, got {}", flag, value));
}

}  // namespace

ExitCode execute(const CheckCommand& command) {
  DumpOptions options = command.options;
  require_tolerance("--atol", options.closeness.atol);
  require_tolerance("--rtol", options.closeness.rtol);
  const std::vector<std::filesystem::path> files(command.files.begin(), command.files.end());
  std::vector<std::filesystem::path> inputs = files;
  if (command.profile) {
    options.profile = load_profile(*command.profile);
    inputs.emplace_back(*command.profile);
  }
  return report_on(command.reporting, inputs, [&](const Progress& progress) {
    const DumpedCalls calls(read_dumps(files, options.naming), call_settings(options), DumpedCalls::Needs::outputs);
    if (!options.sample_rows) suggest_sampling(calls.pairs());
    return check_calls(calls, options, make_oracle, progress);
  });
}

}  // namespace attnparity::cli
