#pragma once

#include <cmath>
#include <numbers>

namespace attnparity::inline runs {

// Seeded inputs must be the same on every machine, and libm's last bits are not. These use basic operations alone.

/// e^z for a real or complex |z| <= 1, where the terms left out sum to less than 1e-16.
template <class Number>
Number exp_series(Number z) {
  Number sum = 1;
  for (int term = 18; term > 0; --term) sum = 1.0 + sum * z * (1.0 / term);
  return sum;
}

/// e^x for |x| < 700, good to about (1 + |x|) x 2e-16.
inline double portable_exp(double x) {
  using std::numbers::ln2;
  const double exponent = std::floor(x / ln2);
  return std::ldexp(exp_series(x - exponent * ln2), static_cast<int>(exponent));
}

}  // namespace attnparity::inline runs
