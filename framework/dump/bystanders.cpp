#include "framework/dump/bystanders.hpp"

#include <algorithm>

#include "framework/core/words.hpp"

namespace attnparity {

bool has_word(const std::string& name, std::initializer_list<std::string_view> words) {
  std::string letters = lower_case(name);
  std::ranges::replace_if(letters, [](char letter) { return letter < 'a' || letter > 'z'; }, '.');
  return std::ranges::any_of(split(letters, '.'),
                             [&](const auto& word) { return std::ranges::count(words, word) > 0; });
}

bool names_another_step(const std::string& name) {
  return has_word(name, {"mlp", "ffn", "norm", "ln", "layernorm", "proj", "rope", "lora", "embed", "embedding",
                         "embeddings", "loss", "scaler", "optimizer", "scheduler"});
}

bool names_other_data(const std::string& name) {
  return names_another_step(name) ||
         has_word(name, {"hidden", "residual", "x", "embeds", "cos", "sin", "freqs", "weight", "id", "ids", "label",
                         "labels", "targets", "tokens", "position", "positions", "shape", "step", "seed"});
}

}  // namespace attnparity
