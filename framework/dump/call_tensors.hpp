#pragma once

#include <optional>
#include <string>
#include <vector>

#include "framework/backend/backend.hpp"
#include "framework/dump/layers.hpp"
#include "framework/dump/settings.hpp"

namespace attnparity {

struct SavedOutput {
  std::string backend;  ///< NAME for `out.NAME`, and "out" for `out`.
  Profile profile;
  Outputs outputs;
};

/// The inputs and results of one layer, viewed as (batch, heads, length, dim), in the dtypes that they are stored in.
struct CallTensors {
  Tensor q;
  Tensor k;
  Tensor v;
  std::optional<Tensor> dout = {};  ///< Only if an output has a gradient.
  std::vector<SavedOutput> outputs = {};
  std::string layouts = {};              ///< In words: "bhsd, out in bshd".
  std::vector<std::string> doubts = {};  ///< What the file left open, how it was read, and the flag that settles it.
};

/// Looks at shapes, and at no value. Throws InputError if one does not fit, or the call would not fit in memory.
CallTensors read_call_tensors(const LayerReader& reader, const CallSettings& settings, const Layout& layout);

}  // namespace attnparity
