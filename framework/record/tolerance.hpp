#pragma once

#include <optional>
#include <string>
#include <vector>

#include "framework/base/core/index.hpp"
#include "framework/call/backend/outputs.hpp"
#include "framework/record/mode.hpp"

namespace attnparity::inline record {

/// The name of the fp64 result in a tolerance. The backend of that name is the same result, rounded.
inline constexpr const char* reference_name = "reference";

/// For torch.testing.assert_close(a, b, atol=atol, rtol=rtol).
struct Tolerance {
  std::string case_name;
  std::string a;
  std::string b;
  Index layer = 0;
  TensorId tensor = {};
  double atol = 0;
  double rtol = 0;
  Mode mode = Mode::isolated;
  /// The least atol that the outputs of this run needed at this rtol, if there were any. It has no part in `atol`.
  std::optional<double> needed_atol = {};
  /// How many faulty kernels the full judge fails on these inputs, if any were tried.
  std::optional<Index> faults_judged_wrong = {};
  std::vector<std::string> faults_let_through = {};  ///< Those of them that meet this tolerance in place of `a`.
};

/// Whether the outputs that were measured, if any, are within it.
inline bool is_met(const Tolerance& tolerance) {
  return !tolerance.needed_atol || *tolerance.needed_atol <= tolerance.atol;
}

}  // namespace attnparity::inline record
