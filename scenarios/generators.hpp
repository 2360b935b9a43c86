#pragma once

#include <string>
#include <vector>

#include "framework/base/core/random.hpp"
#include "framework/call/problem/problem.hpp"

namespace attnparity {

enum class Generator { normal, peaked, outliers, offset, near_flat, repeated, sink, rising };

struct GeneratorInfo {
  Generator generator;
  std::string name;
  std::string description;
};
const std::vector<GeneratorInfo>& input_generators();

/// How Q, K and V are drawn. Each starts unit-normal.
struct InputSpec {
  Generator generator = Generator::normal;
  double deviation = 1;    ///< peaked, near-flat: the standard deviation of the scaled logits.
  double fraction = 0.01;  ///< outliers: the share of elements that are multiplied by `size`.
  double size = 10;
  Index distinct = 4;  ///< repeated: how many different tokens there are.
  double jitter = 0;   ///< repeated: the deviation of each copy about its token.
  double nats = 16;    ///< sink: the logit of key number `key`; the others' have mean 0. rising: the whole rise.
  Index key = 0;

  // These apply after any generator: Q x q_scale, K + k_offset, and V x v_scale + v_offset.
  double q_scale = 1;
  double k_offset = 0;
  double v_scale = 1;
  double v_offset = 0;
  /// If not 0, the last channel of Q and K adds this to every logit, to within the rounding of K.
  double logit_offset = 0;
  /// If not 0, K and V are +junk or -junk at the keys that no query sees.
  double junk = 0;

  bool operator==(const InputSpec&) const = default;
};

struct Inputs {
  Tensor q;
  Tensor k;
  Tensor v;
};

/// Contiguous inputs for the shape, dtype, scale and mask of `pattern`, whose own q, k and v are not read.
/// They are the same on any machine and thread count. Throws InputError if they overflow the dtype.
Inputs generate_inputs(const InputSpec& spec, const Problem& pattern, const Random& random);

/// A unit-normal gradient for the output of `pattern`, with 0 in the rows that see no key, where kernels differ.
Tensor generate_dout(const Problem& pattern, const Random& random);

}  // namespace attnparity
