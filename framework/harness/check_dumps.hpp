#pragma once

#include <optional>
#include <string>
#include <vector>

#include "framework/core/progress.hpp"
#include "framework/harness/check.hpp"
#include "framework/harness/dumped_calls.hpp"

namespace attnparity {

/// What the user says about saved tensors. Each field that is set overrides the files' metadata.
struct DumpOptions {
  std::optional<std::string> mask = {};  ///< An expression. It, `causal` and a mask tensor intersect.
  std::optional<Alignment> causal = {};
  std::optional<double> scale = {};
  std::optional<double> softcap = {};
  std::optional<std::string> layout = {};  ///< bhsd, bshd or sbhd.
  std::optional<Profile> profile = {};
  Naming naming = {};
  // As in CallSettings.
  std::optional<std::string> out_layout = {};
  std::optional<std::string> dtype = {};
  std::optional<std::string> mask_axes = {};
  std::optional<double> masked_at = {};
  std::optional<Index> heads = {};
  // As in CheckOptions.
  std::optional<std::string> out_dtype = {};
  std::optional<Index> sample_rows = {};
  Closeness closeness = {};
};

/// What `options` say of each call. Throws InputError for a value that means nothing.
CallSettings call_settings(const DumpOptions& options);

/// Adds check() of the call's outputs to `report`, and what the call leaves unjudged. A failure that may come of how
/// the dump was read is inconclusive. Returns what there is to note of the call.
std::vector<std::string> check_call(const DumpedCall& call, const DumpOptions& options,
                                    const OracleFactory& make_oracle, Report& report);

/// The same for every call. The caller fills in provenance.version and provenance.replay. Throws InputError.
Report check_calls(const DumpedCalls& calls, const DumpOptions& options, const OracleFactory& make_oracle,
                   const Progress& progress = ignore_progress);

}  // namespace attnparity
