#pragma once

#include <array>
#include <string_view>

#include "framework/oracle/oracle.hpp"

namespace attnparity {

struct GradientTensor {
  Gradient which;
  std::string_view name;  ///< As in a Result.
  std::optional<Tensor> Gradients::* tensor;
};

/// In the order of Gradient.
inline constexpr std::array<GradientTensor, 3> gradient_tensors{
    {{Gradient::dq, "dq", &Gradients::dq}, {Gradient::dk, "dk", &Gradients::dk}, {Gradient::dv, "dv", &Gradients::dv}}};

}  // namespace attnparity
