#pragma once

#include "framework/judge/result.hpp"

namespace attnparity {

/// Whether it fails a run.
inline bool is_failure(const Result& result) {
  return result.verdict == Verdict::fail || result.verdict == Verdict::crashed;
}

/// Whether its stats were measured.
inline bool was_judged(const Result& result) {
  return result.verdict != Verdict::unsupported && result.verdict != Verdict::crashed;
}

}  // namespace attnparity
