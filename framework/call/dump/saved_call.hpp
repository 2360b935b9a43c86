#pragma once

#include <optional>
#include <string>
#include <vector>

#include "framework/call/dump/call_tensors.hpp"

namespace attnparity::inline call {

/// One layer of a dump, ready to be judged: validated, and viewed as (batch, heads, length, dim).
struct SavedCall {
  Problem problem;
  std::vector<SavedOutput> outputs;
  std::string description;                  ///< The layout, mask and score terms, in words.
  std::optional<std::string> warning = {};  ///< What the file left open, and the flags that settle it.
  std::vector<Choice> choices = {};
  std::optional<DType> assumed_upcast_to = {};  ///< What q is stored in, if only the values show a narrower dtype.
};

/// "layout bhsd; mask causal (top-left); scale 1/sqrt(64); sinks".
std::string describe_call(const Problem& problem, bool scale_is_given, const std::string& layout_words,
                          const std::vector<std::string>& mask_parts);

/// `given` overrides the dump's settings. The layer must have q, k and v. Throws InputError, which names
/// another layout if that one would fit.
SavedCall read_call(const LayerReader& reader, const CallSettings& given);

/// Throws what read_call() would for a shape that does not fit or a call too big for memory, and reads no value.
Shape read_shape(const LayerReader& reader, const CallSettings& given);

/// "profile fused", or "profile exact for a, eager for b". There is at least one output.
std::string describe_profiles(const std::vector<SavedOutput>& outputs);

}  // namespace attnparity::inline call
