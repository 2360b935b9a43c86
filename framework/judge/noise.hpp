#pragma once

#include <vector>

#include "framework/base/core/random.hpp"
#include "framework/judge/oracle.hpp"

namespace attnparity::inline judge {

/// The reference's output with a fresh draw of the rounding errors that the default profile allows, in the
/// problem's dtype: what an honest kernel could return.
Tensor noisy_attention(const Problem& problem, const OracleFactory& make_oracle, const Random& random);

/// Whether a kernel of this profile may round in places that noisy_attention leaves out.
bool rounds_more_than_noise(const Profile& profile);

/// The errors of the stacks that only round, at one layer.
struct NoiseSample {
  double rounded_once = 0;    ///< With the reference's output rounded once: the least that a kernel can do.
  std::vector<double> noisy;  ///< With noisy_attention; at least two, and as many at every layer.
};

struct NoiseBand {
  std::vector<double> low;
  std::vector<double> high;
};

/// The range, at each layer, in which the error of one more honest stack is expected.
NoiseBand noise_band(const std::vector<NoiseSample>& layers);

}  // namespace attnparity::inline judge
