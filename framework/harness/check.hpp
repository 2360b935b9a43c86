#pragma once

#include <optional>
#include <string>
#include <vector>

#include "framework/core/progress.hpp"
#include "framework/dump/dump.hpp"
#include "framework/dump/settings.hpp"
#include "framework/harness/dumped_calls.hpp"
#include "framework/oracle/oracle.hpp"
#include "framework/problem/profile.hpp"
#include "framework/report/report.hpp"

namespace attnparity {

/// What the user says about saved tensors. Each field that is set overrides the files' metadata.
struct CheckOptions {
  std::optional<std::string> mask = {};  ///< An expression. It, `causal` and a mask tensor intersect.
  std::optional<Alignment> causal = {};
  std::optional<double> scale = {};
  std::optional<double> softcap = {};
  std::optional<std::string> layout = {};  ///< bhsd, bshd or sbhd.
  std::optional<Profile> profile = {};
  Closeness closeness = {};  ///< For the pairs of outputs; it has no part in the verdict.
  Progress progress = ignore_progress;
  std::vector<Rename> renames = {};  ///< For read_dumps().
  // As in CallSettings.
  std::optional<std::string> out_layout = {};
  std::optional<std::string> dtype = {};
  std::optional<std::string> mask_axes = {};
  std::optional<double> masked_at = {};
  std::optional<Index> sample_rows = {};  ///< Judges only about this many rows of each head, and names no cause.
};

/// What `options` say of each call. Throws InputError for a value that means nothing.
CallSettings call_settings(const CheckOptions& options);

/// Judges every output of every call, and diagnoses those that fail. The caller fills in provenance.version and
/// provenance.replay. Throws InputError.
Report check_calls(const DumpedCalls& calls, const CheckOptions& options, const OracleFactory& make_oracle);

/// The same for the calls of `dumps`, read as `options` say.
Report check_dumps(const std::vector<Dump>& dumps, const CheckOptions& options, const OracleFactory& make_oracle);

}  // namespace attnparity
