#pragma once

#include <memory>

#include "framework/judge/oracle.hpp"

namespace attnparity {

/// The oracle that the product uses: tiled, threaded and vectorised, in memory linear in length.
std::unique_ptr<Oracle> make_oracle(const Problem& problem);

/// The backend `reference`: the fp64 result, rounded once.
std::unique_ptr<Backend> make_reference_backend();

/// The formula as it is written, with Eigen and a dense score matrix: what the oracle is tested against.
Outputs plain_attention(const Problem& problem);

/// Its gradients for the problem's dout, in fp64. Hidden pairs contribute nothing. Throws InputError without a dout.
Gradients plain_gradients(const Problem& problem);

}  // namespace attnparity
