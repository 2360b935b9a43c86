#pragma once

#include <cmath>
#include <functional>
#include <limits>
#include <vector>

namespace attnparity::inline runs {

inline constexpr double no_figure = std::numeric_limits<double>::quiet_NaN();

/// A figure for each call's output and each returned tensor of a trace, or `no_figure`.
struct Figures {
  std::vector<double> calls = {};
  std::vector<double> outputs = {};
};

inline double finite_or_zero(double x) { return std::isfinite(x) ? x : 0; }

/// Each becomes change(figure, other figure), if `other` has it too.
void combine(Figures& figures, const Figures& other, const std::function<double(double, double)>& change);

Figures scaled(Figures figures, double factor);

/// A figure of `least` that is not finite raises nothing.
void raise_to(Figures& figures, const Figures& least);

}  // namespace attnparity::inline runs
