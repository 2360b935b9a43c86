#pragma once

#include "framework/dump/common_names.hpp"
#include "tools/cli/options/shared.hpp"
#include "tools/cli/source.hpp"

namespace attnparity::cli {

/// The flags that describe a saved call, and settle what its file leaves open.
inline void add_dump_options(CLI::App& app, DumpOptions& options) {
  const std::string group_before = app.option_defaults()->get_group();
  app.option_defaults()->group("Describing a dump");
  app.add_option("--mask", options.mask, "A mask_mod as one expression, as in 'q_idx >= kv_idx'")->type_name("EXPR");
  add_choice(app, "--causal", options.causal, alignments_by_name(), "A causal mask; PyTorch's is_causal is top-left");
  app.add_option("--scale", options.scale, "Multiplies q.k (default: 1 / sqrt(head dim))")->type_name("X");
  app.add_option("--softcap", options.softcap, "Scores become X tanh(score / X)")->type_name("X");
  app.add_option("--layout", options.layout, "The order of the axes (default: bhsd)")->type_name("bhsd|bshd|sbhd");
  const auto rename = [&options](const std::vector<std::string>& texts) {
    for (const std::string& text : texts) options.naming.renames.push_back(parse_rename(text));
  };
  app.add_option_function<std::vector<std::string>>("--name", rename,
                                                    "Reads the tensor SAVED as NAME, as in q=my_query")
      ->allow_extra_args(false)
      ->type_name("NAME=SAVED");
  app.add_option("--ignore", options.naming.ignored, "Leaves a tensor, a setting or a file unjudged; may be repeated")
      ->allow_extra_args(false)
      ->type_name("NAME");
  app.add_option("--heads", options.heads, "How many heads the last axis of q holds, if they are merged")
      ->type_name("N");
  app.add_option("--out-layout", options.out_layout, "The outputs' layout (default: the one that their shape fits)")
      ->type_name("bhsd|bshd|sbhd");
  app.add_option("--dtype", options.dtype, "What the kernel ran in, if the tensors were upcast for saving")
      ->type_name("bf16|fp16|fp32");
  app.add_option("--out-dtype", options.out_dtype, "The kernel is meant to round its results to this narrower dtype")
      ->type_name("bf16|fp16");
  app.add_option("--mask-axes", options.mask_axes, "The mask tensor's axes, of b, h, q and k: bk is a padding mask")
      ->type_name("AXES");
  app.add_option("--masked-at", options.masked_at, "An additive entry at or below X hides its key, as in -1e4")
      ->type_name("X");
  app.option_defaults()->group(group_before);
}

inline void add_source(CLI::App& app, const std::string& name, Source& source) {
  app.add_option(name, source.names,
                 "A built-in scenario (see: attnparity list), a JSON file, or tensor files that hold q, k and v")
      ->required()
      ->type_name("");
  app.add_option("--set", source.overrides, "Change a key of the scenario, as in --set seq_len=2102; may be repeated")
      ->type_name("KEY=VALUE")
      ->allow_extra_args(false);
}

inline void add_sample_rows(CLI::App& app, std::optional<Index>& rows) {
  app.add_option("--sample-rows", rows, "Judge a seeded sample of about N rows of each head, with tile edges")
      ->type_name("N");
}

}  // namespace attnparity::cli
