// Faults in the online softmax, and roundings that `fused` does not allow.
#include <fmt/format.h>

#include <numbers>

#include "backends/faulty/catalogue.hpp"

namespace attnparity::faulty {
namespace {

Fault missed_rescale() {
  const Overrides tiles{"seq_len=200"};
  const Overrides flat{"seq_len=200", "dtype=fp16", "inputs=near-flat", "inputs.deviation=0.05"};
  return {"missed-rescale",
          "the running output or sum is not rescaled when the maximum grows",
          {{"output", "the output is never rescaled", {tiles}, with_steps({.rescale_output_from = never})},
           {"sum", "the sum is never rescaled", {tiles}, with_steps({.rescale_sum_from = never})},
           {"both",
            "neither is ever rescaled",
            {tiles},
            with_steps({.rescale_output_from = never, .rescale_sum_from = never})},
           {"below-0.1",
            "neither is rescaled when the maximum grows by less than 0.1",
            {tiles, flat},
            with_steps({.rescale_output_from = 0.1F, .rescale_sum_from = 0.1F})},
           {"below-0.01",
            "neither is rescaled when the maximum grows by less than 0.01",
            {flat},
            with_steps({.rescale_output_from = 0.01F, .rescale_sum_from = 0.01F})}}};
}

FaultVariant merged_equally(Index splits) {
  return {fmt::format("equal-{}", splits),
          fmt::format("{} splits are averaged with equal weights", splits),
          {{"q_len=4", "kv_len=500"}},
          with_steps({.splits = splits, .merge_exponent = 0})};
}

/// e to the power of a base-2 LSE is the split's mass to the power of log2(e).
FaultVariant merged_in_base_2(Index splits) {
  return {fmt::format("base-2-of-{}", splits),
          fmt::format("the base-2 LSEs of {} splits are taken as natural", splits),
          {{"q_len=4", "kv_len=500", "inputs=peaked", "inputs.deviation=2"}},
          with_steps({.splits = splits, .merge_exponent = std::numbers::log2e_v<float>})};
}

Fault split_merge() {
  return {"split-merge",
          "splits of the keys are merged with the wrong weights",
          {merged_equally(2), merged_equally(3), merged_equally(7), merged_in_base_2(2), merged_in_base_2(7)}};
}

Fault lse_base() {
  const Overrides plain{"seq_len=65"};
  return {"lse-base",
          "the returned LSE is in base 2",
          {{"whole", "the LSE is log2 of the sum", {plain}, with_steps({.lse = Steps::Lse::base_2})},
           {"sum-only",
            "log2 of the running sum is added to a natural maximum",
            {plain},
            with_steps({.lse = Steps::Lse::base_2_sum})}}};
}

Fault low_precision_scores() {
  const Overrides offset{"seq_len=130", "inputs.k_offset=16"};
  const Overrides far_offset{"seq_len=130", "inputs.k_offset=100"};
  return {"low-precision-scores",
          "scores are rounded to 16 bits",
          {{"input-type",
            "the scores are rounded to the input type",
            {offset},
            [](Call& call) { call.steps.score_type = call.q.dtype(); }},
           {"unscaled",
            "q.k is rounded to the input type before it is scaled",
            {offset},
            [](Call& call) { call.steps.dot_type = call.q.dtype(); }},
           {"bf16",
            "the scores are rounded to bf16, whatever the input type",
            {{"seq_len=130", "dtype=fp16"}, offset},
            with_steps({.score_type = DType::bf16})},
           {"fp16",
            "the scores are rounded to fp16, whatever the input type",
            {far_offset},
            with_steps({.score_type = DType::fp16})}}};
}

Injection output_rounded_every(Index keys) {
  return [keys](Call& call) {
    if (is_16_bit_float(call.q.dtype())) call.steps = {.tile_keys = keys, .round_running_output = true};
  };
}

Fault low_precision_accumulator() {
  const Overrides long_rows{"q_len=32", "kv_len=2048", "inputs.values=offset"};
  return {"low-precision-accumulator",
          "the running output or sum is kept in the input type",
          {{"output", "the output is rounded after every 64 keys", {long_rows}, output_rounded_every(64)},
           {"output-16", "the output is rounded after every 16 keys", {long_rows}, output_rounded_every(16)},
           {"output-256", "the output is rounded after every 256 keys", {long_rows}, output_rounded_every(256)},
           {"sum", "the sum is rounded after every 64 keys", {long_rows}, with_steps({.round_running_sum = true})},
           {"both",
            "both are rounded after every 64 keys",
            {long_rows},
            with_steps({.round_running_output = true, .round_running_sum = true})}}};
}

Fault truncation() {
  const Overrides offset{"seq_len=200", "inputs.values=offset"};
  const Overrides plain{"seq_len=200"};
  return {"truncation",
          "P or the output is cut instead of rounded",
          {{"weights", "P is cut to the input type", {plain, offset}, with_steps({.truncate_weights = true})},
           {"output", "the output is cut to the input type", {plain, offset}, with_steps({.truncate_output = true})},
           {"both", "both are cut", {plain, offset}, with_steps({.truncate_weights = true, .truncate_output = true})}}};
}

Fault empty_row_nan() {
  const Overrides padded{"seq_len=130", "mask=padding", "mask.side=left", "mask.causal=true", "mask.lengths=[90]"};
  const Overrides window{"seq_len=130", "mask=sliding-window", "mask.window=17"};
  return {"empty-row-nan",
          "a row with no visible key gives NaN",
          {{"division",
            "the output is divided by a sum of 0",
            {padded},
            with_steps({.guard = Steps::Guard::not_in_division})},
           {"first-tile",
            "a row that sees nothing in its first tile computes exp(-inf + inf)",
            {padded, window},
            with_steps({.guard = Steps::Guard::not_in_exp})}}};
}

}  // namespace

std::vector<Fault> arithmetic_faults() {
  return {missed_rescale(), split_merge(),  lse_base(), low_precision_scores(), low_precision_accumulator(),
          truncation(),     empty_row_nan()};
}

}  // namespace attnparity::faulty
