#pragma once

#include <map>
#include <optional>
#include <string>

#include "framework/call/backend/outputs.hpp"

namespace attnparity::python {

/// Both are by the name of their tensor. Any of q, k and v may be absent.
inline Gradients gradients_from(const std::map<std::string, Tensor>& of_inputs,
                                const std::map<std::string, Tensor>& of_parameters = {}) {
  const auto of = [&](const char* name) {
    return of_inputs.contains(name) ? std::optional(of_inputs.at(name)) : std::nullopt;
  };
  return {of("q"), of("k"), of("v"), of_parameters};
}

}  // namespace attnparity::python
