#pragma once

#include <string>
#include <string_view>

#include "framework/judge/oracle.hpp"
#include "framework/judge/result.hpp"
#include "framework/record/gate.hpp"

namespace attnparity::inline runs {

/// 16 hexadecimal digits, the same on every machine and in every version.
std::string stable_hash(std::string_view bytes);

/// `tensor` is the one that `result` judged.
Measurement measure(const Result& result, const Tensor& tensor, const std::string& case_hash);

/// The factor by which another order of the same arithmetic may raise the expected error of a tensor of this dtype, on
/// the oracle's problem. No number of samples would excuse that.
double reordering_growth(DType dtype, Oracle& oracle);

/// The largest mean absolute error that `now` may have and still count as accurate as `before`.
double allowed_error(const Measurement& before, const Measurement& now, double growth);

}  // namespace attnparity::inline runs
