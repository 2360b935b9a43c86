#pragma once

#include "tools/cli/commands.hpp"
#include "tools/cli/options/backends.hpp"

namespace attnparity::cli {

inline void add_gate(CLI::App& program, Action& action) {
  auto [app, gate] = add_command<GateCommand>(program, action, "gate",
                                              "Judge kernels on a suite of cases that are built to break them");
  app.add_option("SUITE", gate.suite, "quick (the default), full or a JSON file")->type_name("");
  add_backend_options(app, gate.selection, gate.backend_options, "flash, flex, math and eager");
  app.add_option("--case", gate.case_patterns, "Only the cases that match, as in 'plain/bf16/*'; may be repeated")
      ->type_name("NAME")
      ->allow_extra_args(false);
  CLI::Option* set = app.add_option("--set", gate.overrides, "Change a scenario key of every case; may be repeated")
                         ->type_name("KEY=VALUE")
                         ->allow_extra_args(false);
  CLI::Option* shard =
      app.add_option("--shard", gate.shard, "Only part I of N, from 1; attnparity report merges the parts")
          ->type_name("I/N");
  app.add_option("--search", gate.search, "Add this many random cases")->type_name("N");
  app.add_option("--seed", gate.seed, "Of the search; 0 by default")->type_name("S");
  app.add_option("--require", gate.demands,
                 "Fail unless the bits are repeatable, batch-invariant or same-bits; may be repeated")
      ->type_name("WHAT")
      ->delimiter(',')
      ->allow_extra_args(false);
  app.add_flag("--require-all", gate.require_all, "Fail on a case that a backend does not support");
  CLI::Option* baseline =
      app.add_option("--baseline", gate.baseline, "Fail on a result that is lost, or less accurate than in this file")
          ->type_name("FILE");
  app.add_flag("--update-baseline", gate.update_baseline, "Put the results in the baseline, unless the run fails")
      ->needs(baseline);
  app.add_option("--accept", gate.accepted,
                 "Update the baseline, with these cases' failures and losses as known; may be repeated")
      ->type_name("PATTERN")
      ->allow_extra_args(false)
      ->needs(baseline);
  CLI::Option* against = app.add_option("--against", gate.against,
                                        "Compare case by case with another build: a plugin, or a built-in backend")
                             ->type_name("OLD")
                             ->excludes(baseline);
  app.add_flag("--print", gate.print, "Run nothing: print the cases as a suite file, to copy and edit")
      ->excludes(set, shard, baseline, against);
  add_reporting(app, gate.reporting);
  add_save_failures(app, gate.failure_folder);
}

inline void add_report(CLI::App& program, Action& action) {
  auto [app, report] =
      add_command<ReportCommand>(program, action, "report", "Merge JSON reports, and render them again");
  app.add_option("REPORT", report.files, "JSON reports, such as those of every shard of a gate")
      ->required()
      ->type_name("");
  add_reporting(app, report.reporting);
}

}  // namespace attnparity::cli
