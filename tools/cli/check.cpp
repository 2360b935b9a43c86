#include <fmt/format.h>

#include <cmath>

#include "framework/base/core/error.hpp"
#include "framework/runs/compare/diff.hpp"
#include "reference/reference.hpp"
#include "tools/cli/commands.hpp"

namespace attnparity::cli {
namespace {

void require_tolerance(std::string_view flag, double value) {
  if (std::isfinite(value) && value >= 0) return;
  throw InputError(fmt::format("{} must be a finite number from 0 up, got {}", flag, value));
}

/// `work` gets the options and the files.
template <class Work>
ExitCode report_on_dumps(const CheckCommand& command, Work work) {
  DumpOptions options = command.options;
  require_tolerance("--atol", options.closeness.atol);
  require_tolerance("--rtol", options.closeness.rtol);
  const std::vector<std::filesystem::path> files(command.files.begin(), command.files.end());
  std::vector<std::filesystem::path> inputs = files;
  if (command.profile) {
    options.call.profile = load_profile(*command.profile);
    inputs.emplace_back(*command.profile);
  }
  return report_on(command.reporting, inputs, [&](const Progress& progress) { return work(options, files, progress); });
}

}  // namespace

ExitCode execute(const CheckCommand& command) {
  return report_on_dumps(command, [](const DumpOptions& options, const auto& files, const Progress& progress) {
    const DumpedCalls calls(read_dumps(files, options.naming), options.call, DumpedCalls::Needs::outputs);
    if (!options.sample_rows) suggest_sampling(calls.pairs());
    return check_calls(calls, options, make_oracle, progress);
  });
}

ExitCode execute(const DiffCommand& command) {
  if (command.files.size() != 2) throw InputError(fmt::format("diff takes two dumps, got {}", command.files.size()));
  if (command.files[0] == command.files[1]) throw InputError(fmt::format("{} is given twice", command.files[0]));
  return report_on_dumps(command, [&](const DumpOptions& options, const auto& files, const Progress& progress) {
    return diff_recordings({files[0], files[1]}, {command.files[0], command.files[1]}, options, make_oracle, progress);
  });
}

}  // namespace attnparity::cli
