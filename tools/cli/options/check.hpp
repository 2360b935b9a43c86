#pragma once

#include "framework/dump/common_names.hpp"
#include "tools/cli/commands.hpp"
#include "tools/cli/options/shared.hpp"

namespace attnparity::cli {

/// The flags that settle what a file leaves open.
inline void add_file_options(CLI::App& app, CheckOptions& options) {
  const auto rename = [&options](const std::vector<std::string>& texts) {
    for (const std::string& text : texts) options.renames.push_back(parse_rename(text));
  };
  app.add_option_function<std::vector<std::string>>("--name", rename,
                                                    "Reads the tensor SAVED as NAME, as in q=my_query")
      ->allow_extra_args(false)
      ->type_name("NAME=SAVED");
  app.add_option("--out-layout", options.out_layout, "The outputs' layout (default: the one that their shape fits)")
      ->type_name("bhsd|bshd|sbhd");
  app.add_option("--dtype", options.dtype, "What the kernel ran in, if the tensors were upcast for saving")
      ->type_name("bf16|fp16|fp32");
  app.add_option("--mask-axes", options.mask_axes, "The mask tensor's axes, of b, h, q and k: bk is a padding mask")
      ->type_name("AXES");
  app.add_option("--masked-at", options.masked_at, "An additive entry at or below X hides its key, as in -1e4")
      ->type_name("X");
}

inline void add_check(CLI::App& program, Action& action) {
  auto [app, check] =
      add_command<CheckCommand>(program, action, "check", "Judge outputs saved from any implementation");
  CheckOptions& options = check.options;
  app.add_option("FILE", check.files,
                 "safetensors, .pt, .npz or .npy files, or folders, that hold q, k, v, and out or several out.NAME")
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
  app.add_option("--sample-rows", options.sample_rows,
                 "Judge a seeded sample of about N rows of each head, with tile edges")
      ->type_name("N");
  add_file_options(app, options);
  add_reporting(app, check.reporting);
}

}  // namespace attnparity::cli
