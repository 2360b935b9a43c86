#pragma once

// lanewise<[](float a, float b) { return a + b; }> is an instruction: the function, on all 32 lanes at once.

#include <bit>
#include <cmath>
#include <cstdint>
#include <type_traits>
#include <utility>

#include "backends/ptx/decode/builder.hpp"
#include "backends/ptx/run/warp.hpp"
#include "framework/base/linalg/vectorised.hpp"

namespace attnparity::ptx {

using u32 = std::uint32_t;
using u64 = std::uint64_t;
using s32 = std::int32_t;
using s64 = std::int64_t;

/// 64 bits as their two rows have them. Where a step can work on these, it saves joining and parting the halves.
struct Words {
  u32 low;
  u32 high;
};

/// What every fp32 instruction of a GPU gives for NaN.
inline constexpr u32 only_nan = 0x7FFFFFFF;

/// Whether fp32 subnormals, in and out, become zeros: PTX's .ftz.
enum class Subnormals : bool { kept, flushed };

constexpr u32 flushed(u32 bits) { return (bits & 0x7F800000) == 0 ? bits & 0x80000000 : bits; }

namespace detail {

template <class T>
constexpr int rows_of = sizeof(T) == 8 ? 2 : 1;

template <class T, Subnormals Mode>
T lane_value(const u32* const* rows, int lane) {
  const u32 low = rows[0][lane];
  if constexpr (std::is_same_v<T, bool>) {
    return low != 0;
  } else if constexpr (std::is_same_v<T, Words>) {
    return {low, rows[1][lane]};
  } else if constexpr (sizeof(T) == 8) {
    return std::bit_cast<T>(low | u64{rows[1][lane]} << 32);
  } else {
    return std::bit_cast<T>(std::is_same_v<T, float> && Mode == Subnormals::flushed ? flushed(low) : low);
  }
}

template <Subnormals Mode, class T>
auto lane_bits(T value) {
  if constexpr (std::is_same_v<T, bool>) {
    return value ? UINT32_MAX : 0;
  } else if constexpr (std::is_same_v<T, float>) {
    const auto bits = std::bit_cast<u32>(value);
    return std::isnan(value) ? only_nan : (Mode == Subnormals::flushed ? flushed(bits) : bits);
  } else if constexpr (std::is_same_v<T, Words>) {
    return value;
  } else if constexpr (sizeof(T) == 8) {
    return Words{static_cast<u32>(std::bit_cast<u64>(value)), static_cast<u32>(std::bit_cast<u64>(value) >> 32)};
  } else {
    return std::bit_cast<u32>(value);
  }
}

template <auto Function, Subnormals Mode, class Method = decltype(&decltype(Function)::operator())>
struct Lanes;

template <auto Function, Subnormals Mode, class Result, class Closure, class... Arguments>
struct Lanes<Function, Mode, Result (Closure::*)(Arguments...) const> {
  static constexpr std::array<int, sizeof...(Arguments)> widths{rows_of<Arguments>...};

  static constexpr int first_row(std::size_t argument) {
    return argument == 0 ? 0 : first_row(argument - 1) + widths[argument - 1];
  }

  template <std::size_t... Index>
  static void apply(const Instruction& instruction, Warp& warp, std::index_sequence<Index...> /*arguments*/) {
    constexpr int inputs = first_row(sizeof...(Arguments));
    constexpr std::array<int, sizeof...(Arguments)> first{first_row(Index)...};
    const u32* rows[inputs];
    for (int i = 0; i < inputs; ++i) rows[i] = warp.output(instruction, rows_of<Result> + i).lane;
    u32* low = warp.output(instruction, 0).lane;
    u32* high = warp.output(instruction, rows_of<Result> - 1).lane;
#pragma GCC ivdep
    for (int lane = 0; lane < warp_size; ++lane) {
      const auto bits = lane_bits<Mode>(Function(lane_value<Arguments, Mode>(rows + first[Index], lane)...));
      if constexpr (rows_of<Result> == 2) {
        low[lane] = bits.low;
        high[lane] = bits.high;
      } else {
        low[lane] = bits;
      }
    }
  }

  ATTNPARITY_VECTORISED static void run(const Instruction& instruction, Warp& warp) {
    apply(instruction, warp, std::index_sequence_for<Arguments...>());
  }

  static constexpr Lanewise describe() {
    unsigned wide = 0;
    for (std::size_t i = 0; i < widths.size(); ++i) wide |= widths[i] == 2 ? 1U << i : 0;
    return {run, rows_of<Result> == 2, wide};
  }
};

}  // namespace detail

/// The function takes and gives bool, or types of 32 or 64 bits. It also runs on the garbage of lanes that are not
/// active, so it must be defined for all values.
template <auto Function, Subnormals Mode = Subnormals::kept>
inline constexpr Lanewise lanewise = detail::Lanes<Function, Mode>::describe();

}  // namespace attnparity::ptx
