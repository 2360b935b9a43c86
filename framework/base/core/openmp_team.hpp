#pragma once

#include <functional>

namespace attnparity::inline base {

/// After each of its loops, LLVM's OpenMP keeps its threads spinning for 0.2 s, which would halve the speed of a check
/// that follows an operation of PyTorch. So where the process has that library, set to this many threads, this runs
/// `work` on each of them, the caller among them. Otherwise it returns false. `work` must not throw.
bool run_on_openmp_team(int threads, std::function<void()> work);

}  // namespace attnparity::inline base
