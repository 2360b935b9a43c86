#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "framework/runs/gate/suite.hpp"

namespace attnparity {

/// A case as its file gives it, or as it was drawn.
struct Draft {
  std::string name;
  nlohmann::json scenario;
  std::string source;
  bool is_drawn = false;
};

/// The random case of that name.
Draft drawn_draft(const std::string& name, const std::string& source);

/// Validates the draft, and draws no input. Throws InputError, which names the file and the case.
GateCase make_case(Draft draft, const std::vector<std::string>& overrides);

}  // namespace attnparity
