#pragma once

#include "framework/call/storage/storage.hpp"

// Between a tensor as it is stored and its padded form, [B, heads, length, dim]. Padding is 0, and takes no memory.

namespace attnparity::inline call {

/// How many tokens of that sequence such a tensor stores. Of paged keys, only those in use count.
Index stored_tokens(const Resolved& call, Tokens tokens, Index b);

/// `stored` lies as the call's q does, or as its k. The result is `stored` itself where that is dense.
Tensor padded(const Resolved& call, Tokens tokens, const Tensor& stored);
/// The reverse, into new memory that is laid out as `like` is. Its unused slots keep what those of `like` hold.
Tensor stored_as(const Resolved& call, Tokens tokens, const Tensor& values, const Tensor& like);

/// What an operand stands for, padded. One that is_scaled() comes in `dtype`: through fp32, as in a kernel, unless that
/// is fp64. Throws InputError if it exceeds the memory.
Tensor values_of(const Resolved& call, const OperandField& field, DType dtype = DType::fp64);
/// The operand that comes nearest to standing for `values`. One that is not quantised takes their dtype.
Tensor operand_for(const Resolved& call, const OperandField& field, const Tensor& values);

}  // namespace attnparity::inline call
