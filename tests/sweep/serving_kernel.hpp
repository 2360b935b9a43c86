#pragma once

#include <memory>
#include <string>
#include <vector>

#include "backends/simt/tensor_core.hpp"
#include "framework/call/backend/backend.hpp"

namespace attnparity::testing {

/// A scalar online softmax that finds its tokens through the stored tables, by code that the product does not share.
struct ServingDesign {
  std::string name;
  enum class Descale {
    dequantised,  ///< Each operand times its descale is rounded.
    folded,       ///< Q's and K's join the scale, and V's the softmax's sum.
    on_output,    ///< As `folded`, but V's multiplies the rounded output.
    on_weights,   ///< As `folded`, but V's multiplies P.
  } descale = Descale::folded;
  bool rounds_descales = false;
  bool rounds_dropout = false;  ///< The factor is rounded, and multiplies the rounded P.
  bool sums_rounded_weights = false;
  /// Where Q is fp8 and this is not 0, both products are in fp8, and P is multiplied by this.
  float fp8_weight_factor = 0;
  simt::TensorCore core = simt::TensorCore::h100;
  double k_descale_error = 0;
  double v_descale_error = 0;
};

std::unique_ptr<Backend> make_serving_kernel(const ServingDesign& design);
std::vector<ServingDesign> honest_serving_designs();

}  // namespace attnparity::testing
