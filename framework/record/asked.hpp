#pragma once

#include <string>
#include <vector>

#include "framework/base/core/index.hpp"

namespace attnparity::inline record {

/// One thing that a run was asked to judge. It is open unless the user excused it or the results close it, so a
/// feature that lists an item and forgets it cannot pass.
struct Asked {
  enum class Kind {
    // The results can close these three.
    call,      ///< Of the case `name`, at `layer`: something of it was judged.
    backend,   ///< One of `backends`, which are one by name or a plugin's, was judged.
    baseline,  ///< An entry was compared.
    // These are listed only where they were not read, applied or settled.
    tensor,
    setting,
    dtype,
    reading,  ///< A dump that has two.
    kernel,   ///< Of a baseline, which the run may have lost.
    // The verdict finds these in the results.
    refusals,
    result,
    run,
  };

  Kind kind = Kind::tensor;
  std::string name;
  std::string reason = {};  ///< A sentence: why it is open.
  std::string remedy = {};  ///< A sentence: what settles it, in the words of the front that was used.
  bool excused = false;
  std::vector<std::string> backends = {};
  Index layer = 0;

  bool operator==(const Asked&) const = default;
};

/// A backend that the user named.
inline Asked asked_backend(const std::string& name, const std::string& remedy) {
  return {.kind = Asked::Kind::backend, .name = name, .remedy = remedy, .backends = {name}};
}

}  // namespace attnparity::inline record
