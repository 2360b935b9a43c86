#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "framework/runs/gate/gate.hpp"

namespace attnparity {

/// The baseline that a user named for one run of the gate.
struct BaselineFile {
  std::string path;
  bool updates = false;
  std::string_view how_to_update;  ///< In the user's terms: a flag or a keyword.
  std::string_view how_to_accept;
  std::vector<std::string> accepted = {};  ///< See Standard. With any, `updates` is true.
  /// Where it is read instead, on a machine that was sent it. There is no such file if an update is to make it.
  std::optional<std::string> copy = {};

  /// Its entries; none if an update is to make the file. Throws InputError.
  Baseline load() const;
  /// Holds `backends` to the entries in `options`, also before an update, so that it cannot accept a loss. The kernels
  /// of `whole_plugins` are held to those of their former neighbours too. Adds to `part` what was asked, and notes.
  /// Throws InputError.
  void open(const std::vector<Backend*>& backends, const std::vector<std::string>& whole_plugins, GateOptions& options,
            Report& part) const;
  /// Does update_baseline(), and returns a sentence on what came of it.
  std::string update(const Report& report) const;
};

/// Another build, whose run stands for a baseline.
struct OtherBuild {
  std::string name;
  std::vector<Backend*> backends;
  GateOptions options;  ///< Those of the run that is held to it, but for its `sources` and `prepare`.

  /// Runs it, and does what BaselineFile::open() does.
  void open(const Suite& suite, const std::vector<Backend*>& new_backends,
            const std::vector<std::string>& whole_plugins, GateOptions& new_options, Report& part) const;
  /// The two halves of open(), for a caller that makes the run.
  GateOptions own_options() const;
  void open(const GateRecord& run, const std::vector<Backend*>& new_backends,
            const std::vector<std::string>& whole_plugins, GateOptions& new_options, Report& part) const;
};

}  // namespace attnparity
