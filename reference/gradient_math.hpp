#pragma once

#include "reference/backward_strip.hpp"

// The vectorised loops of the backward pass. Hidden pairs add nothing, whatever their dP holds.
namespace attnparity::gradient_math {

/// sum p dP.
double delta(const PairRow& pairs);

struct ErrorSums {
  double p_width;           ///< sum p h.
  double p_width_residual;  ///< sum p h |dP - delta|.
  double p_abs_dp;
  double p_value_norm;
};
ErrorSums error_sums(const PairRow& pairs, double delta);

void score_gradients(const PairRow& pairs, double delta, double* ds);

/// The variances that one pair adds to a product, as fp32 factors of the other operand's square.
struct Variances {
  float* rounding;  ///< From roundings to the input type, over u^2 / 3.
  float* other;     ///< The squared half-width of all else, over other_unit^2.
};
inline constexpr double other_unit = 0x1p-10;

struct FactorSettings {
  double delta;
  double ds_unit;
  double ds_roundings;  ///< How many times dS is rounded.
  double dp_roundings;
  double weight_width;  ///< These two are the query's own errors, where they count as random.
  double delta_width;
  double dp_width;
  double p_half_step;  ///< The most that underflow changes p by.
  double ds_half_step;
  double p_roundoff;  ///< u; a number has underflowed where u times it is below its half step.
  double shift;
};
/// `shifts` gets shift * p * slope. `of_p` may hold null pointers.
void budget_factors(const PairRow& pairs, const double* ds, const FactorSettings& settings, const Variances& of_ds,
                    const Variances& of_p, float* shifts);

}  // namespace attnparity::gradient_math
