#include "framework/call/dump/bystanders.hpp"

#include <algorithm>

#include "framework/base/core/words.hpp"
#include "framework/call/dump/common_names.hpp"
#include "framework/call/dump/layers.hpp"

namespace attnparity::inline call {

bool has_word(const std::string& name, std::initializer_list<std::string_view> words) {
  std::string letters = lower_case(name);
  std::ranges::replace_if(letters, [](char letter) { return letter < 'a' || letter > 'z'; }, '.');
  return std::ranges::any_of(split(letters, '.'),
                             [&](const auto& word) { return std::ranges::count(words, word) > 0; });
}

bool names_another_step(const std::string& name) {
  return has_word(name, {"mlp", "ffn", "norm", "ln", "layernorm", "proj", "rope", "lora", "embed", "embedding",
                         "embeddings", "loss", "scaler", "optimizer", "scheduler", "router", "moe", "vocab"});
}

bool names_other_data(const std::string& name) {
  return names_another_step(name) ||
         has_word(name, {"hidden",   "residual",  "x",      "embeds", "cos",     "sin",        "freqs",
                         "weight",   "id",        "ids",    "label",  "labels",  "targets",    "tokens",
                         "position", "positions", "shape",  "step",   "seed",    "block",      "blocks",
                         "tile",     "grid",      "warps",  "stride", "strides", "capability", "version",
                         "rng",      "philox",    "rotary", "mrope",  "image",   "images",     "latents"});
}

bool names_a_variant(const std::string& name) {
  if (has_word(name, {"cache", "past"})) return has_word(name, {"with", "without"});
  return has_word(name, {"ref", "reference", "expected", "actual", "mine", "ours", "custom", "fused", "triton", "flash",
                         "flex", "sdpa", "eager", "cudnn", "cuda"});
}

bool names_a_result(const std::string& name) {
  const bool names_gradient = has_word(name, {"grad", "grads"}) &&
                              (has_word(name, {"q", "k", "v", "qkv", "kv", "bias", "sinks"}) || name == "grads");
  // Not by a group that it lies in: model_output.logits.
  const std::string stem = lower_case(without_item_numbers(name));
  const std::string own = split_result_name(name) ? name : last_part(stem);
  const bool has_result_word = has_word(own, {"out", "outs", "output", "outputs", "o", "lse", "logsumexp", "dq", "dk",
                                              "dv", "dqkv", "dkv", "dbias", "dsinks"});
  // In out_fused_rope the step belongs to a kernel's name; in mlp.out and out_proj it makes the tensor.
  const auto begins_it = [&](const std::string& spelling) { return stem.starts_with(spelling + '_'); };
  const bool leads = std::ranges::any_of(spellings_of("out"), begins_it) && stem == own && !has_word(name, {"proj"});
  return leads || ((names_gradient || has_result_word) && !names_another_step(name) && !has_word(name, {"weight"}));
}

}  // namespace attnparity::inline call
