#pragma once

#include <algorithm>
#include <cstddef>
#include <string_view>

/// The GPU that host:sm80 stands for.
namespace attnparity::a100 {

inline constexpr std::string_view name = "NVIDIA A100-SXM4-80GB";
inline constexpr int multiprocessors = 108;
inline constexpr int clock_khz = 1'410'000;

inline constexpr std::size_t global_bytes = std::size_t{80} << 30;
inline constexpr int l2_bytes = 40 << 20;
inline constexpr int memory_clock_khz = 1'593'000;
inline constexpr int memory_bus_bits = 5120;

inline constexpr int multiprocessor_threads = 2048;
inline constexpr int multiprocessor_blocks = 32;
inline constexpr int multiprocessor_registers = 65536;
inline constexpr std::size_t multiprocessor_shared_bytes = std::size_t{164} * 1024;

// Of one block.
inline constexpr int most_threads = 1024;
inline constexpr std::size_t reserved_shared_bytes = 1024;
inline constexpr std::size_t shared_bytes_without_opt_in = std::size_t{48} * 1024;
inline constexpr std::size_t most_shared_bytes = multiprocessor_shared_bytes - reserved_shared_bytes;

/// How many such blocks a multiprocessor holds at once, if registers are no limit.
constexpr std::size_t resident_blocks(std::size_t threads, std::size_t shared_bytes) {
  const auto in_units = [](std::size_t size, std::size_t unit) { return (size + unit - 1) / unit * unit; };
  constexpr std::size_t warp_threads = 32;
  constexpr std::size_t shared_unit_bytes = 128;
  return std::min({std::size_t{multiprocessor_blocks}, multiprocessor_threads / in_units(threads, warp_threads),
                   multiprocessor_shared_bytes / in_units(shared_bytes + reserved_shared_bytes, shared_unit_bytes)});
}

}  // namespace attnparity::a100
