#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "backends/faulty/faulty_backends.hpp"
#include "backends/faulty/kernel.hpp"

namespace attnparity::faulty {

using Injection = std::function<void(Call&)>;
using Overrides = std::vector<std::string>;

/// Leaves the inputs alone and changes the kernel's steps.
inline Injection with_steps(const Steps& steps) {
  return [steps](Call& call) { call.steps = steps; };
}

// The catalogue, a file for each family.
std::vector<Fault> mask_faults();
std::vector<Fault> score_faults();
std::vector<Fault> arithmetic_faults();
std::vector<Fault> memory_faults();
/// Adds the faults of the backward pass, and gives some of the others variants that occur there alone.
void add_backward_faults(std::vector<Fault>& catalogue);

/// Throws InputError.
const FaultVariant& find_variant(const std::vector<Fault>& catalogue, std::string_view id);

}  // namespace attnparity::faulty
