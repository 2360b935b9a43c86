#pragma once

#include "tools/cli/options/check.hpp"
#include "tools/cli/options/shared.hpp"
#include "tools/cli/tolerance.hpp"

namespace attnparity::cli {

inline void add_tolerance(CLI::App& program, Action& action) {
  auto [app, tolerance] =
      add_command<ToleranceCommand>(program, action, "tolerance", "Give the atol and rtol for a unit test");
  app.add_option("INPUT", tolerance.inputs, "A scenario's name or JSON file, or tensor files that hold q, k and v")
      ->required()
      ->type_name("");
  app.add_option("--backends", tolerance.backends, "A against the reference, or against B")->type_name("A[,B]");
  app.add_option("--profile", tolerance.profile, "Where the kernel may round, in place of what it declares")
      ->type_name("NAME");
  app.add_flag("--skip-faults", tolerance.skip_faults, "Do not try which faults the tolerance lets through");
  app.add_option("--set", tolerance.overrides, "Scenario: change a key, as for run; may be repeated")
      ->type_name("KEY=VALUE")
      ->allow_extra_args(false);
  CheckOptions& dump = tolerance.settings;
  app.add_option("--mask", dump.mask, "Dump: a mask_mod as one expression")->type_name("EXPR");
  add_choice(app, "--causal", dump.causal, alignments_by_name(), "Dump: a causal mask");
  app.add_option("--scale", dump.scale, "Dump: multiplies q.k")->type_name("X");
  app.add_option("--softcap", dump.softcap, "Dump: caps the scores")->type_name("X");
  app.add_option("--layout", dump.layout, "Dump: the order of the axes")->type_name("bhsd|bshd|sbhd");
  add_file_options(app, dump);
  add_reporting(app, tolerance.reporting);
}

}  // namespace attnparity::cli
