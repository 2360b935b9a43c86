#include "framework/runs/compare/figures.hpp"

#include <algorithm>

namespace attnparity::inline runs {

void combine(Figures& figures, const Figures& other, const std::function<double(double, double)>& change) {
  for (const auto member : {&Figures::calls, &Figures::outputs}) {
    if ((figures.*member).size() != (other.*member).size()) continue;
    std::ranges::transform(figures.*member, other.*member, (figures.*member).begin(), change);
  }
}

Figures scaled(Figures figures, double factor) {
  combine(figures, Figures(figures), [&](double x, double) { return x * factor; });
  return figures;
}

void raise_to(Figures& figures, const Figures& least) {
  combine(figures, least, [](double x, double y) { return std::max(x, finite_or_zero(y)); });
}

}  // namespace attnparity::inline runs
