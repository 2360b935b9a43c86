#pragma once

#include <functional>

#include "framework/base/core/index.hpp"

namespace attnparity::inline base {

/// How many threads parallel_for uses. The default, and what 0 restores, is every core the process may run on.
int thread_count();
void set_thread_count(int count);

/// Runs task(0) ... task(count - 1), started in that order, on the calling thread and a shared pool. After a task
/// throws no further one starts, and the exception of the lowest index is rethrown. A call made while the pool is
/// busy (from a task, or from another thread) runs on its own thread alone. Where the system refuses a thread,
/// the others take its tasks: no result depends on their number.
void parallel_for(Index count, const std::function<void(Index)>& task);

}  // namespace attnparity::inline base
