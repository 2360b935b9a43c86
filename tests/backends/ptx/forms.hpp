#pragma once

// Runs a few lines of PTX on many operands, a thread for each set of them.

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "backends/ptx/machine.hpp"

namespace attnparity::testing {

using Bits = std::uint64_t;
using Values = std::vector<Bits>;

struct Operands {
  Bits a = 0;
  Bits b = 0;
  Bits c = 0;
  Bits e = 0;
};
using Cases = std::vector<Operands>;

/// The code reads the registers a, b, c and e, and writes d. It may use p and q, h0 to h3, r0 to r3, l0 and l1, whose
/// letters give their widths; `i` is the thread's number, and `slot` the address of 64 global bytes of its own.
struct Snippet {
  std::string code;    ///< An opcode alone stands for itself with d and all the operands.
  std::string widths;  ///< Of d and then of each operand: p for a predicate, and h, r and l for 16, 32 and 64 bits.
};

constexpr char width_letter(int bits) { return bits == 64 ? 'l' : (bits == 32 ? 'r' : 'h'); }
constexpr Bits low_bits(Bits x, int count) { return count >= 64 ? x : x % (Bits{1} << count); }

/// Each thread's d. Unless `launch` has them, blocks have 64 threads.
Values run_snippet(const Snippet& snippet, const Cases& cases, simt::Launch launch = {},
                   const ptx::Options& options = {});

/// What d must be. Where PTX leaves it open, or allows an error, it may return what the machine gave.
using Reference = std::function<Bits(const Operands& operands, Bits given)>;

/// Checks the code as it stands, under a guard, in a branch that parts the lanes, and, if it is an opcode alone, with
/// each operand as the destination.
void check_form(const Snippet& snippet, const Cases& cases, const Reference& reference);
void check_form(const Snippet& snippet, const Cases& cases, const std::function<Bits(const Operands&)>& reference);

/// Every choice of one value from each.
Cases combinations(const Values& a, const Values& b = {0}, const Values& c = {0}, const Values& e = {0});

/// The edges of every width up to `bits`, and a few random values.
Values integer_values(int bits);

}  // namespace attnparity::testing
