#pragma once

#include <optional>

#include "framework/call/dump/call_tensors.hpp"

namespace attnparity::inline call {

/// `tensor` as `dtype` if that changes no value; else as it is.
Tensor converted_if_exact(const Tensor& tensor, DType dtype);

/// Gives the tensors the dtype that the kernel ran in: `given`, or else the narrower one that their values show they
/// were upcast from. What it assumed, or could not tell, goes into `tensors.doubts`. Throws InputError if the inputs
/// hold a value that `given` lacks.
void restore_dtype(CallTensors& tensors, std::optional<DType> given);

}  // namespace attnparity::inline call
