#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "tools/wiring/backends.hpp"

namespace attnparity {

struct BackendSelection {
  std::optional<std::string> names = {};  ///< Between commas: built-in ones, or a plugin's, which come first.
  std::vector<std::string> plugins = {};  ///< Each adds all its backends, unless `names` picks some of them.
};

/// The backends of one run.
struct Lineup {
  std::vector<std::unique_ptr<Backend>> owned;
  std::map<std::string, std::string> plugin_of;  ///< The library of each backend that came from one.

  std::vector<Backend*> backends() const;
};

/// `by_default` stands in for a selection of nothing. Throws InputError.
Lineup make_lineup(const BackendSelection& selection, const std::vector<std::string>& by_default,
                   const BackendOptions& options);

}  // namespace attnparity
