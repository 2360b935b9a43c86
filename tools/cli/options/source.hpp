#pragma once

#include "framework/call/dump/common_names.hpp"
#include "framework/call/score/fields.hpp"
#include "tools/cli/options/shared.hpp"
#include "tools/cli/source.hpp"

namespace attnparity::cli {

inline constexpr const char* dump_group = "Describing a dump";

/// An option whose text `parse` turns into `target`, or refuses.
template <class Value, class Parser>
void add_parsed(CLI::App& app, const std::string& flag, std::optional<Value>& target, Parser parse,
                const std::string& help, const std::string& type) {
  app.add_option_function<std::string>(
         flag, [&target, parse](const std::string& text) { target = parse(text); }, help)
      ->type_name(type);
}

inline std::string flag_for(std::string_view keyword) {
  std::string flag = fmt::format("--{}", keyword);
  std::ranges::replace(flag, '_', '-');
  return flag;
}

inline void add_storage_options(CLI::App& app, CallSettings& call) {
  static const std::map<std::string_view, std::string> helps{
      {"cu_seqlens_q", "The offsets of packed queries, as in 0,3,10"},
      {"cu_seqlens_k", "The offsets of packed keys"},
      {"block_table", "The pages of each sequence, as in '4,1;0,2'"},
      {"kv_lengths", "The keys in use of each sequence"}};
  for (const StorageField& field : storage_fields()) {
    const bool is_table = helps.contains(field.name);
    add_parsed(
        app, flag_for(field.name), call.storage.*field.member,
        [name = field.name](const std::string& text) { return parse_storage(name, text); },
        is_table ? helps.at(field.name) : fmt::format("Multiplies what {} stores", field.name.front()),
        is_table ? "LIST" : "X");
  }
  app.add_option("--dropout-p", call.dropout_p, "The rate of dropout; needs the tensor dropout_mask")->type_name("X");
}

/// The flags that describe a saved call, and settle what its file leaves open.
inline void add_dump_options(CLI::App& app, DumpOptions& options) {
  const std::string group_before = app.option_defaults()->get_group();
  app.option_defaults()->group(dump_group);
  CallSettings& call = options.call;
  app.add_option("--mask", call.mask, "A mask_mod as one expression, as in 'q_idx >= kv_idx'")->type_name("EXPR");
  add_choice(app, "--causal", call.causal, alignments_by_name(), "A causal mask; PyTorch's is_causal is top-left");
  add_parsed(app, "--window", call.window, parse_window, "The farthest keys before and after the diagonal; -1 is open",
             "LEFT,RIGHT");
  add_choice(app, "--alignment", call.alignment, alignments_by_name(),
             "The diagonal of the window, and of a saved causal mask");
  for (const ScoreField& field : score_fields()) {
    const auto number = field.as<ScoreField::Number>();
    if (number == nullptr) continue;
    app.add_option(flag_for(field.name), call.terms.*number, std::string(field.help))->type_name("X");
  }
  app.add_option("--score-mod", call.score_mod, "A score_mod as one expression, as in 'score + table[h, kv_idx]'")
      ->type_name("EXPR");
  add_storage_options(app, call);
  add_parsed(app, "--layout", call.layout, parse_layout, "The order of the axes (default: bhsd)", "bhsd|bshd|sbhd");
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
  app.add_option("--heads", call.heads, "How many heads the last axis of q holds, if they are merged")->type_name("N");
  add_parsed(app, "--out-layout", call.out_layout, parse_layout,
             "The outputs' layout (default: the one that their shape fits)", "bhsd|bshd|sbhd");
  add_parsed(app, "--dtype", call.dtype, parse_float_dtype,
             "What the kernel ran in, if the tensors were upcast for saving", "bf16|fp16|fp32");
  add_parsed(app, "--out-dtype", options.out_dtype, parse_float_dtype,
             "The kernel is meant to round its results to this narrower dtype", "bf16|fp16");
  app.add_option("--mask-axes", call.mask_axes, "The mask tensor's axes, of b, h, q and k: bk is a padding mask")
      ->type_name("AXES");
  const auto mask_at = [&call](double value) {
    if (!(value < 0)) throw InputError(fmt::format("--masked-at must be negative, got {}", value));
    call.masked_at = value;
  };
  app.add_option_function<double>("--masked-at", mask_at, "An additive entry at or below X hides its key, as in -1e4")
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
  app.parse_complete_callback([&app, &source] {
    for (const CLI::Option* option : app.parse_order()) source.describes_a_dump |= option->get_group() == dump_group;
  });
}

inline void add_sample_rows(CLI::App& app, std::optional<Index>& rows) {
  app.add_option("--sample-rows", rows, "Judge a seeded sample of about N rows of each head, with tile edges")
      ->type_name("N");
}

}  // namespace attnparity::cli
