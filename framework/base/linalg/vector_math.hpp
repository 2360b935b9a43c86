#pragma once

#include <span>

#include "framework/base/numeric/rounding.hpp"

// Vectorised loops over spans whose size is a multiple of 16.
namespace attnparity::inline base::vector_math {

using In = std::span<const double>;
using Out = std::span<double>;

/// out = factor * x; they may be one span.
void scale(In x, double factor, Out out);
/// out += factor * x.
void add_scaled(In x, double factor, Out out);
/// Moves x up by `nudge` * |x|, rounds it to fp32 and then to `format`, as a kernel does that stores a result.
/// The exponent has no upper limit.
void round_as_stored(Out x, const FloatFormat& format, double nudge);
/// x = tanh(x), and width = width * (1 - x^2) + error.
void tanh_with_width(Out x, Out width, double error);

// These take any size.

double largest(In x);
/// weights = exp(scores - top), or 0 below e^-690; they may be one span. Returns their sum. NaN is kept.
double exponentiate(In scores, double top, Out weights);
void tanh(Out x);

}  // namespace attnparity::inline base::vector_math
