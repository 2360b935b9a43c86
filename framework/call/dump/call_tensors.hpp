#pragma once

#include <optional>
#include <string>
#include <vector>

#include "framework/call/backend/backend.hpp"
#include "framework/call/dump/layers.hpp"
#include "framework/call/dump/settings.hpp"

namespace attnparity::inline call {

struct SavedOutput {
  std::string backend;  ///< NAME for `out.NAME`, and "out" for `out`.
  Profile profile;
  Outputs outputs;
  /// What its kernel ran in, if that is wider than the dtype that another output shows the inputs to have had.
  std::optional<DType> wider_dtype = {};
};

/// The inputs and results of one layer, viewed as (batch, heads, length, dim), in the dtypes that they are stored in.
struct CallTensors {
  Tensor q;
  Tensor k;
  Tensor v;
  std::optional<Tensor> dout = {};  ///< Only if an output has a gradient.
  std::vector<SavedOutput> outputs = {};
  std::string layouts = {};  ///< In words: "bhsd, out in bshd".
  Doubts doubts = {};
};

/// `tensor` with one batch axis before its last `inner_rank`, if the layer's q has several.
NamedTensor with_batch_of_q(const LayerReader& reader, NamedTensor tensor, int inner_rank);

/// Looks at shapes, and at no value. Throws InputError if one does not fit, or the call would not fit in memory.
CallTensors read_call_tensors(const LayerReader& reader, const CallSettings& settings, const Layout& layout);

}  // namespace attnparity::inline call
