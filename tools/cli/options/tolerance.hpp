#pragma once

#include "tools/cli/commands.hpp"
#include "tools/cli/options/source.hpp"

namespace attnparity::cli {

inline void add_tolerance(CLI::App& program, Action& action) {
  auto [app, tolerance] =
      add_command<ToleranceCommand>(program, action, "tolerance", "Give the atol and rtol for a unit test");
  add_source(app, "INPUT", tolerance.source);
  app.add_option("--backends", tolerance.backends, "A against the reference, or against B")->type_name("A[,B]");
  app.add_option("--profile", tolerance.profile, "Where the kernel may round, in place of what it declares")
      ->type_name("NAME");
  app.add_flag("--skip-faults", tolerance.skip_faults, "Do not try which faults the tolerance lets through");
  add_dump_options(app, tolerance.source.settings);
  add_reporting(app, tolerance.reporting);
}

}  // namespace attnparity::cli
