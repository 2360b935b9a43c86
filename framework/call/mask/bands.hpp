#pragma once

#include <vector>

#include "framework/call/mask/presets.hpp"

namespace attnparity::inline call {

struct Band {
  Alignment alignment;
  Window window;  ///< A side that hides no key is open, and the others are as narrow as can be.
};

/// The bands that show exactly the mask's pairs within the lengths of its shape, however it was written: top-left
/// first.
std::vector<Band> bands_of(const Mask& mask);

}  // namespace attnparity::inline call
