#pragma once

#include <string>
#include <string_view>

#include "framework/judge/result.hpp"
#include "framework/oracle/oracle.hpp"
#include "framework/report/gate.hpp"

namespace attnparity {

/// 16 hexadecimal digits, the same on every machine and in every version.
std::string stable_hash(std::string_view bytes);

/// The tensor that a Result calls `name`; null if there is none.
const Tensor* output_named(const Outputs& outputs, std::string_view name);

/// `tensor` is the one that `result` judged.
Measurement measure(const Result& result, const Tensor& tensor, const std::string& case_hash);

/// The factor by which another order of the same arithmetic may raise the expected error of a tensor of this dtype, on
/// the oracle's problem. No number of samples would excuse that.
double reordering_growth(DType dtype, Oracle& oracle);

/// The largest mean absolute error that `now` may have and still count as accurate as `before`.
double allowed_error(const Measurement& before, const Measurement& now, double growth);

}  // namespace attnparity
