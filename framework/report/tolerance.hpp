#pragma once

#include <optional>
#include <string>
#include <vector>

#include "framework/core/index.hpp"
#include "framework/report/mode.hpp"

namespace attnparity {

/// For torch.testing.assert_close(a, b, atol=atol, rtol=rtol).
struct Tolerance {
  std::string case_name;
  std::string a;
  std::string b;
  Index layer = 0;
  std::string tensor = "out";
  double atol = 0;
  double rtol = 0;
  Mode mode = Mode::isolated;
  /// The least atol that the outputs of this run needed at this rtol, if there were any. It has no part in `atol`.
  std::optional<double> needed_atol = {};
  /// How many faulty kernels the full judge fails on these inputs, if any were tried.
  std::optional<Index> faults_judged_wrong = {};
  std::vector<std::string> faults_let_through = {};  ///< Those of them that meet this tolerance in place of `a`.
};

}  // namespace attnparity
