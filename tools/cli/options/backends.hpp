#pragma once

#include "tools/cli/options/shared.hpp"
#include "tools/wiring/lineup.hpp"

namespace attnparity::cli {

inline void add_backend_options(CLI::App& app, BackendSelection& selection, BackendOptions& options,
                                const std::string& by_default) {
  app.add_option("--backends", selection.names, fmt::format("Run these instead of {}", by_default))->type_name("A,B");
  app.add_option("--plugin", selection.plugins, "Run the kernels of this shared library; may be repeated")
      ->type_name("LIB")
      ->allow_extra_args(false);
  const auto choose = [&options](const std::string& name) { options.device = parse_device(name, "--device"); };
  app.add_option_function<std::string>(
         "--device", choose, "Where kernels run; auto takes a GPU if there is one, and host:sm80 runs a plugin's PTX")
      ->type_name("auto|cuda|host|host:sm80");
  app.add_option("--timeout", options.timeout_seconds,
                 fmt::format("A plugin's call that takes longer has crashed (default: {})", options.timeout_seconds))
      ->type_name("SECONDS");
}

inline void add_save_failures(CLI::App& app, std::optional<std::string>& folder) {
  app.add_option("--save-failures", folder, "Save each failure that was shrunk as a dump in this folder")
      ->type_name("DIR")
      ->group(reporting_group);
}

}  // namespace attnparity::cli
