#pragma once

#include <optional>
#include <string>
#include <vector>

#include "framework/base/core/progress.hpp"
#include "framework/runs/check/check.hpp"
#include "framework/runs/check/dumped_calls.hpp"

namespace attnparity::inline runs {

/// What the user says about saved tensors. Each field that is set overrides the files' metadata.
struct DumpOptions {
  CallSettings call = {};
  Naming naming = {};
  // As in CheckOptions.
  std::optional<DType> out_dtype = {};
  std::optional<Index> sample_rows = {};
  Closeness closeness = {};
};

/// Adds check() of the call's outputs to `report`, and what the call leaves unjudged. A failure that may come of how
/// the dump was read is inconclusive. Returns what there is to note of the call.
std::vector<std::string> check_call(const DumpedCall& call, const DumpOptions& options,
                                    const OracleFactory& make_oracle, Report& report);

/// The same for every call. The caller fills in provenance.version and provenance.replay. Throws InputError.
Report check_calls(const DumpedCalls& calls, const DumpOptions& options, const OracleFactory& make_oracle,
                   const Progress& progress = ignore_progress);

}  // namespace attnparity::inline runs
