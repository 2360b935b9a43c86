#pragma once

#include <exception>
#include <functional>

namespace attnparity {

class Interrupted : public std::exception {
 public:
  const char* what() const noexcept override { return "interrupted"; }
};

/// Runs `work`. Between the tasks of its parallel_for loops, this thread asks `should_stop`, which must not throw,
/// up to 20 times a second. Once that says yes, each of those loops, on any thread, throws Interrupted.
void run_interruptibly(const std::function<void()>& work, const std::function<bool()>& should_stop);

}  // namespace attnparity
