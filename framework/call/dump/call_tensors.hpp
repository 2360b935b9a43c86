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

/// The inputs and results of one layer, in the dtypes that they are stored in. The results are viewed as (batch, heads,
/// length, dim), where packed tokens are a batch of 1.
struct CallTensors {
  Resolved call;
  std::optional<Tensor> dout = {};  ///< Only if an output has a gradient.
  std::vector<SavedOutput> outputs = {};
  std::string layouts = {};  ///< In words: "bhsd, out in bshd".
  Doubts doubts = {};
};

/// `tensor` with one batch axis before its last `inner_rank`, if the layer's q has several.
NamedTensor with_batch_of_q(const LayerReader& reader, NamedTensor tensor, int inner_rank);

/// From the form of CallTensors to that of Outputs. `role` says whose tokens it has.
Tensor with_padded_sequences(const Problem& problem, Role role, const Tensor& result);

/// Looks at shapes and tables, and at no value. It leaves the profiles unset. Throws InputError if one does not fit, or
/// the call would not fit in memory.
CallTensors read_call_tensors(const LayerReader& reader, const CallSettings& settings, const Layout& layout);

}  // namespace attnparity::inline call
