#pragma once

#include <string>

#include "framework/core/index.hpp"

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
};

}  // namespace attnparity
