#pragma once

#include <cstdint>
#include <vector>

#include "backends/ptx/run/clocks.hpp"

namespace attnparity::ptx {

struct Grid;

/// A plain write to a region of global memory that its block has also read.
struct Rewrite {
  Address address;
  std::uint64_t digest;  ///< Of the value.
  std::int64_t block;
  Time time;  ///< It advances at every barrier of the block.
  Site site;
  int thread;
};

/// Finds blocks or warps that update one place without atomics. Few of them run at a time here, so their sum would
/// often be right.
class LostUpdates {
 public:
  static constexpr std::size_t most_rewrites = std::size_t{1} << 22;  ///< Those of later blocks go unchecked.

  /// One block's, in its order.
  void add(const std::vector<Rewrite>& rewrites);
  /// Throws KernelFault if two of them left different values in one place.
  void require_none(const Grid& grid);

 private:
  std::vector<Rewrite> rewrites_;
};

}  // namespace attnparity::ptx
