#pragma once

#include <string>

#include "framework/judge/evidence.hpp"
#include "framework/judge/result.hpp"

namespace attnparity::inline judge {

void conclude(Result& result, Verdict verdict, std::string reason);

/// Fills in the statistics, tests, verdict and reason of an output or a gradient.
void judge_tensor(Result& result, const Evidence& evidence);

/// The same for the LSE that came with the evidence's output.
void judge_lse(Result& result, const Evidence& evidence, const Tensor& lse, const Tensor& exact);

}  // namespace attnparity::inline judge
