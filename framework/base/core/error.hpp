#pragma once

#include <stdexcept>

namespace attnparity::inline base {

/// The user's input cannot be used. The message names the field, the rule and the value.
class InputError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace attnparity::inline base
