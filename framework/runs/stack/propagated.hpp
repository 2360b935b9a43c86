#pragma once

#include <string>
#include <vector>

#include "framework/judge/noise.hpp"
#include "framework/runs/tolerance/advice.hpp"

namespace attnparity::inline runs {

/// How many noisy runs a band comes from.
inline constexpr Index noisy_runs = 4;

/// The tolerances of stacks that each feed their own next layer. They come from the stacks that only round, and are
/// known once the noise band is.
class PropagatedTolerances {
 public:
  PropagatedTolerances(std::string case_name, ToleranceOptions options);

  /// `sides` hold the backends' propagated outputs, `truth` is the all-fp64 stack's, and `noisy` the noisy stacks'.
  void add_layer(const std::vector<Operand>& sides, const Outputs& truth, const std::vector<Tensor>& noisy);

  /// `noise` and `band` have an entry for each layer added, and `report` holds those layers' isolated tolerances.
  void finish(const std::vector<NoiseSample>& noise, const NoiseBand& band, Report& report) const;

 private:
  std::string case_name_;
  ToleranceOptions options_;
  Index layers_ = 0;
  std::vector<Tolerance> tolerances_;  ///< Each atol is that of the noisy stacks themselves, not yet of the band.
  std::vector<std::string> left_out_;  ///< Backends that round more than the noisy stacks do.
};

}  // namespace attnparity::inline runs
