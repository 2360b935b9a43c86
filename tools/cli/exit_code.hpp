#pragma once

#include "framework/judge/result.hpp"

namespace attnparity::cli {

enum class ExitCode { success = 0, failure = 1, bad_input = 2, undecided = 3 };

/// For an overall verdict.
constexpr ExitCode exit_code(Verdict verdict) {
  if (verdict == Verdict::pass) return ExitCode::success;
  return verdict == Verdict::fail ? ExitCode::failure : ExitCode::undecided;
}

}  // namespace attnparity::cli
