#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "framework/record/report.hpp"
#include "tools/wiring/backends.hpp"

namespace attnparity {

struct BackendSelection {
  std::optional<std::string> names = {};  ///< Between commas: built-in ones, or a plugin's, which come first.
  std::vector<std::string> plugins = {};  ///< Each adds all its backends, unless `names` picks some of them.
};

/// The backends of one run.
struct Lineup {
  Backends owned;
  std::map<std::string, std::string> plugin_of;  ///< The library of each backend that came from one.
  std::map<std::string, std::string> sources;    ///< Measurement::source of each of those: its plugin's kernels.
  std::vector<std::string> whole_plugins;        ///< The kernels of the plugins of which the user picked none.
  std::vector<Asked> asked;                      ///< Each backend that the user named, and each whole plugin.

  std::vector<Backend*> backends() const { return borrowed(owned); }
  /// Adds what was asked, does note_unusable_gpu(), and says what did not run as PTX.
  void add_to(Report& report, const BackendOptions& options) const;
};

/// The kernels that a plugin had, from one of Lineup::sources; none from any other text.
std::vector<std::string> kernels_in_source(const std::string& source);

/// Says why, if our kernels ran on the host although there is a GPU.
void note_unusable_gpu(Report& report, const BackendOptions& options);

/// A backend that the user named in a list.
Asked named_backend(const std::string& name);

/// `by_default` stands in for a selection of nothing. Throws InputError.
Lineup make_lineup(const BackendSelection& selection, const std::vector<std::string>& by_default,
                   const BackendOptions& options);

}  // namespace attnparity
