#pragma once

#include <memory>
#include <string>
#include <vector>

#include "framework/call/backend/backend.hpp"

namespace attnparity::testing {

/// A scalar fp32 online softmax that shares no code with the product, and can take the liberties that real kernels
/// take. With a liberty that its profile does not declare, it is a faulty kernel.
struct Emulation {
  std::string name = "emulated";
  Profile profile = {};

  Index tile_keys = 64;
  Index splits = 1;
  bool round_weights = true;
  bool sum_rounded_weights = false;
  double rescale_threshold = 0;  ///< The maximum is raised only when it has grown by this much, in log2 units.
  bool cubic_exp = false;        ///< For 16-bit inputs; off by up to 1e-4.
  bool coarse_tanh = false;      ///< For 16-bit inputs; off by up to 2^-11.
  bool prescale_q = false;
  bool round_partials = false;
  bool tf32 = false;

  double scale_factor = 1;
  bool round_scores = false;
  bool truncate_weights = false;
  bool truncate_output = false;
  bool round_sum = false;
  bool round_accumulator = false;
};

std::unique_ptr<Backend> make_emulated_kernel(const Emulation& emulation);

/// Honest kernels of designs that the built-in backends do not have.
std::vector<Emulation> honest_emulations();

}  // namespace attnparity::testing
