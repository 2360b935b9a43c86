#include "framework/runs/gate/gate.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>

#include "framework/base/core/error.hpp"
#include "framework/record/names.hpp"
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
  return {command.baseline.value(), command.update_baseline || !command.accepted.empty(), "--update-baseline",
          "--accept PATTERN", command.accepted};
}

Suite suite_of(const GateCommand& command) {
  return load_suite(command.suite, {command.overrides, command.case_patterns, command.search, command.seed});
}

/// Of a plugin's kernels, those that the user picked for the new build too.
Lineup other_lineup(const GateCommand& command, const Lineup& lineup) {
  const std::string& old = command.against.value();
  if (is_built_in(old)) return make_lineup({.names = old}, {}, command.backend_options);
  Lineup other = make_lineup({.plugins = {old}}, {}, command.backend_options);
  const auto is_unpicked = [&](const auto& backend) {
    return std::ranges::count(lineup.backends(), backend->name(), &Backend::name) == 0;
  };
  if (lineup.whole_plugins.empty() && !std::ranges::all_of(other.owned, is_unpicked))
    std::erase_if(other.owned, is_unpicked);
  return other;
}

void open_standard(const GateCommand& command, const Suite& suite, const Lineup& lineup, GateOptions& options,
                   Report& part) {
  if (command.baseline) baseline_file(command).open(lineup.backends(), lineup.whole_plugins, options, part);
  if (!command.against) return;
  const Lineup old = other_lineup(command, lineup);
  OtherBuild build{*command.against, old.backends(), options};
  build.options.sources = old.sources;
  build.open(suite, lineup.backends(), lineup.whole_plugins, options, part);
}

std::string replay_of_cases(const Invocation& whole, const std::vector<std::string>& cases,
                            const std::vector<Demand>& demands, bool is_compared) {
  Invocation few = whole.without({"--search", "--seed", "--case", "--require"});
  if (!is_compared) few = few.without({"--baseline"});
  for (const Demand demand : demands) {
    if (is_compared || demand != Demand::same_bits) few = few.also("--require", std::string(demand_name(demand)));
  }
  for (const std::string& name : cases) few = few.also("--case", name);
  return few.text();
}

Report run(const GateCommand& command, const Progress& progress) {
  GateOptions options{.case_patterns = command.case_patterns,
                      .shard = parse_shard(command.shard),
                      .require_all = command.require_all,
                      .demands = parse_demands(command.demands),
                      .progress = progress};
  const Suite suite = suite_of(command);
  const Lineup lineup = make_lineup(command.selection, {"flash", "flex", "math", "eager"}, command.backend_options);
  options.sources = lineup.sources;
  const Invocation again = command.reporting.invocation.without({"--update-baseline", "--accept"});
  const Invocation whole = again.without({"--shard"});
  const InvestigationOptions investigation = saving_small_cases(command.failure_folder, lineup, whole);
  Report of_baseline;
  open_standard(command, suite, lineup, options, of_baseline);
  options.investigation = investigation;
  options.replay = whole.text();
  options.replay_cases = [&](const std::vector<std::string>& cases, const std::string& backend) {
    const bool has_entries = options.standard && has_backend(options.standard->baseline, backend);
    return replay_of_cases(on_one_backend(whole, backend, lineup), cases, options.demands,
                           command.against || (has_entries && !is_searched_name(cases.back())));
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
    write_output(render_suite(select_cases(suite_of(command), command.case_patterns)));
    return ExitCode::success;
  }
  std::vector<fs::path> inputs(command.selection.plugins.begin(), command.selection.plugins.end());
  inputs.emplace_back(command.suite);
  if (command.baseline) inputs.emplace_back(*command.baseline);
  if (command.against) inputs.emplace_back(*command.against);
  std::string update_message;
  const auto update = [&](const Report& report) {
    if (command.baseline && baseline_file(command).updates) update_message = baseline_file(command).update(report);
  };
  const ExitCode code =
      report_on(command.reporting, inputs, [&](const Progress& progress) { return run(command, progress); }, update);
  if (!update_message.empty()) write_status(printable(update_message) + '\n');
  return code;
}

}  // namespace attnparity::cli
