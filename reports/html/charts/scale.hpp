#pragma once

#include <string>
#include <vector>

#include "reports/html/charts.hpp"

namespace attnparity::html {

struct Tick {
  double position;
  std::string label;
};

/// Values to positions between `from` and `to`, which are finite whatever the value.
class Scale {
 public:
  Scale(const Axis& axis, std::vector<double> values, double from, double to);

  double operator()(double value) const;
  const std::vector<Tick>& ticks() const { return ticks_; }

 private:
  void fit_logarithms(const std::vector<double>& values);
  void fit_values(const std::vector<double>& values, Spacing spacing);
  double position_of(double coordinate) const;

  bool logarithmic_;
  double zero_;  ///< The position of 0 on a logarithmic scale.
  double from_;
  double to_;
  double low_ = 0;  ///< The coordinates at from_ and to_: values, or their logarithms to base 10.
  double high_ = 1;
  std::vector<Tick> ticks_;
};

}  // namespace attnparity::html
