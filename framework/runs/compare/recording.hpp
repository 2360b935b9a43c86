#pragma once

#include <filesystem>

#include "framework/runs/check/check_dumps.hpp"
#include "framework/runs/compare/call_log.hpp"
#include "framework/runs/compare/comparison.hpp"

namespace attnparity::inline runs {

/// Makes a dump the real run of `side`, and judges its calls into `log`, as `check` does.
/// `partner` is the run that it will be compared with, or null. Where the dump does not state its layout, mask or score
/// terms and fits only the partner's, it is read with those, and a note says so. Throws InputError.
void read_recording(const std::filesystem::path& path, const DumpOptions& options, const Trace* partner, RunSide& side,
                    CallLog& log, const Progress& progress = ignore_progress);

}  // namespace attnparity::inline runs
