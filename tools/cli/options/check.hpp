#pragma once

#include "tools/cli/commands.hpp"
#include "tools/cli/options/source.hpp"

namespace attnparity::cli {

inline void add_check_options(CLI::App& app, CheckCommand& check, const char* files_help) {
  DumpOptions& options = check.options;
  app.add_option("FILE", check.files, files_help)->required()->type_name("");
  app.add_option("--profile", check.profile,
                 "Where the kernel may round: a name or a JSON file (default: fused, or fp8)")
      ->type_name("NAME");
  for (const auto& [flag, tolerance] :
       {std::pair{"--atol", &options.closeness.atol}, {"--rtol", &options.closeness.rtol}}) {
    const auto help = fmt::format("Counts mismatches between outputs; decides no verdict (default: {})", *tolerance);
    app.add_option(flag, *tolerance, help)->type_name("X");
  }
  add_sample_rows(app, options.sample_rows);
  add_dump_options(app, options);
  add_reporting(app, check.reporting);
}

inline void add_check(CLI::App& program, Action& action) {
  auto [app, check] =
      add_command<CheckCommand>(program, action, "check", "Judge outputs saved from any implementation");
  add_check_options(app, check,
                    "safetensors, .pt, .npz or .npy files, or folders, that hold q, k, v, and out or several out.NAME");
}

inline void add_diff(CLI::App& program, Action& action) {
  auto [app, diff] = add_command<DiffCommand>(program, action, "diff", "Compare two saved runs, call by call");
  add_check_options(app, diff, "Two dumps of the same layers, each with q, k, v and out");
}

}  // namespace attnparity::cli
