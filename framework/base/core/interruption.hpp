#pragma once

#include <algorithm>
#include <cstddef>
#include <exception>
#include <functional>

namespace attnparity::inline base {

class Interrupted : public std::exception {
 public:
  const char* what() const noexcept override { return "interrupted"; }
};

/// Runs `work`, and asks `should_stop` on this thread, up to 20 times a second. Once that says yes,
/// throw_if_interrupted() throws in `work` and in the tasks of its parallel_for loops. `should_stop` is called from
/// the middle of any loop, so it must neither throw nor start work of ours.
void run_interruptibly(const std::function<void()>& work, const std::function<bool()>& should_stop);

/// Throws Interrupted if the enclosing run_interruptibly() is to stop. It costs a few nanoseconds. parallel_for calls
/// it before each task, Tensor for each row and Mask for each tile, so only a long loop that uses none of them needs
/// a call of its own.
void throw_if_interrupted();

/// Calls work(first, count) on each piece of [0, size) in turn, and throw_if_interrupted() between them. It is for
/// filling and copying: the first touch of a gigabyte can take a second.
template <class Work>
void in_pieces(std::size_t size, const Work& work) {
  constexpr std::size_t piece = std::size_t{1} << 20;
  for (std::size_t first = 0; first < size; first += piece) {
    throw_if_interrupted();
    work(first, std::min(piece, size - first));
  }
}

/// vector.resize(size), in pieces.
template <class Vector>
void resize_in_pieces(Vector& vector, std::size_t size) {
  vector.reserve(size);
  const std::size_t kept = std::min(vector.size(), size);
  vector.resize(kept);
  in_pieces(size - kept, [&](std::size_t first, std::size_t count) { vector.resize(kept + first + count); });
}

}  // namespace attnparity::inline base
