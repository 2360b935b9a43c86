#include "tools/wiring/run.hpp"

#include <fmt/ranges.h>

#include "backends/cuda/kernel_backends.hpp"
#include "framework/base/core/words.hpp"
#include "reference/reference.hpp"
#include "reports/summary.hpp"
#include "tools/cli/commands.hpp"
#include "tools/cli/small_cases.hpp"

namespace attnparity::cli {
namespace {

RunOptions run_options(const RunCommand& command, const Lineup& lineup, const Progress& progress) {
  return {.aligned = command.backend_options.aligned,
          .progress = progress,
          .investigation = saving_small_cases(command.failure_folder, lineup, command.reporting.invocation),
          .sample_rows = command.sample_rows};
}

/// Their names are those of PyTorch's kernels, whose rounding they follow.
void note_own_kernels(Report& report) {
  std::vector<std::string> own = backends_of(all_of(report.results));
  std::erase_if(own, [](const std::string& name) { return !is_own_kernel(name); });
  if (own.empty()) return;
  report.notes.insert(report.notes.begin(),
                      fmt::format("{} {}, not PyTorch's.", listed(own),
                                  own.size() == 1 ? "is attnparity's own kernel" : "are attnparity's own kernels"));
}

Report on_scenario(const RunCommand& command, const Progress& progress) {
  const Scenario scenario = load_scenario(command.source.names.front(), command.source.overrides);
  BackendSelection selection = command.selection;
  if (scenario.user_named_backends && !selection.names && selection.plugins.empty()) {
    selection.names = fmt::to_string(fmt::join(scenario.backends, ","));
  }
  const Lineup lineup = make_lineup(selection, scenario.backends, command.backend_options);
  if (const Shape& shape = scenario.shape; !command.sample_rows && scenario.layers == 1) {
    suggest_sampling(static_cast<double>(shape.batch) * shape.q_heads * shape.q_len * shape.kv_len);
  }
  Report report = run_scenario(scenario, lineup.backends(), make_oracle, run_options(command, lineup, progress));
  lineup.add_to(report, command.backend_options);
  return report;
}

Report on_dumps(const RunCommand& command, const Progress& progress) {
  const DumpOptions& settings = command.source.settings;
  const DumpedCalls calls(read_dumps(command.source.paths(), settings.naming), settings.call,
                          DumpedCalls::Needs::inputs);
  const Lineup lineup = make_lineup(command.selection, {"flash", "flex", "math"}, command.backend_options);
  if (!command.sample_rows) suggest_sampling(calls.pairs());
  Report report = run_dumps(calls, lineup.backends(), make_oracle, run_options(command, lineup, progress));
  lineup.add_to(report, command.backend_options);
  return report;
}

}  // namespace

ExitCode execute(const RunCommand& command) {
  return report_on(command.reporting, command.source.paths(), [&](const Progress& progress) {
    Report report = is_scenario(command.source) ? on_scenario(command, progress) : on_dumps(command, progress);
    note_own_kernels(report);
    return report;
  });
}

}  // namespace attnparity::cli
