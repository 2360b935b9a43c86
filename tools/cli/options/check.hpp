#pragma once

#include "tools/cli/commands.hpp"
#include "tools/cli/options/shared.hpp"

namespace attnparity::cli {

inline void add_check(CLI::App& program, Action& action) {
  auto [app, check] =
      add_command<CheckCommand>(program, action, "check", "Judge outputs saved from any implementation");
  CheckOptions& options = check.options;
  app.add_option("FILE", check.files, "safetensors or .npy files that hold q, k, v, and out or several out.NAME")
      ->required()
      ->type_name("");
  app.add_option("--mask", options.mask, "A mask_mod as one expression, as in 'q_idx >= kv_idx'")->type_name("EXPR");
  add_choice(app, "--causal", options.causal, alignments_by_name(), "A causal mask; PyTorch's is_causal is top-left");
  app.add_option("--scale", options.scale, "Multiplies q.k (default: 1 / sqrt(head dim))")->type_name("X");
  app.add_option("--softcap", options.softcap, "Scores become X tanh(score / X)")->type_name("X");
  app.add_option("--layout", options.layout, "The order of the axes (default: bhsd)")->type_name("bhsd|bshd|sbhd");
  app.add_option("--profile", check.profile, "Where the kernel may round: a name or a JSON file (default: fused)")
      ->type_name("NAME");
  for (const auto& [flag, tolerance] :
       {std::pair{"--atol", &options.closeness.atol}, {"--rtol", &options.closeness.rtol}}) {
    const auto help = fmt::format("Counts mismatches between outputs; decides no verdict (default: {})", *tolerance);
    app.add_option(flag, *tolerance, help)->type_name("X");
  }
  add_reporting(app, check.reporting);
}

}  // namespace attnparity::cli
