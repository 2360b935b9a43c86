#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "framework/call/backend/backend.hpp"

namespace attnparity {

namespace faulty {
struct Call;
}

/// One form of a fault, at one strength.
struct FaultVariant {
  std::string name;
  std::string description;
  /// Cases on which it fails. Each is a list of "KEY=VALUE" overrides of the default scenario, `{}`.
  std::vector<std::vector<std::string>> shows_on;
  /// Makes the one mistake, in a call that would otherwise be honest.
  std::function<void(faulty::Call&)> inject;
  /// The forward pass is honest, so only the gradients show it. Any other mistake is made in both passes.
  bool backward_only = false;
};

struct Fault {
  std::string id;
  std::string description;
  std::vector<FaultVariant> variants;  ///< The first is the default.
};

const std::vector<Fault>& fault_catalogue();

/// The backend "faulty:" + `id`, where `id` is "FAULT" or "FAULT/VARIANT". It declares the profile `fused`.
/// Throws InputError.
std::unique_ptr<Backend> make_faulty_backend(std::string_view id);

/// The same kernel, with a mistake that need not be in the catalogue.
std::unique_ptr<Backend> make_faulty_backend(const FaultVariant& variant);

/// The backend "honest-twin": the kernel of every faulty backend, with no fault.
std::unique_ptr<Backend> make_honest_twin();

}  // namespace attnparity
