#pragma once

#include <cstdint>
#include <numeric>
#include <optional>
#include <string>
#include <vector>

#include "backends/ptx/machine.hpp"

namespace attnparity::ptx::testing {

inline const std::string header = ".version 8.0\n.target sm_80\n.address_size 64\n";

/// A kernel around some PTX. It starts with its thread in %t, its block in %b, `smem` as 1,024 bytes of shared memory,
/// and the thread's word of that, of `in` and of `out` in %s, %in and %out. `.loc 1 N 0` is line N of kernel.cu.
struct Trial {
  std::string body;
  int threads = 64;
  int blocks = 1;
  std::string prelude{};
  std::vector<std::uint32_t> out = std::vector<std::uint32_t>(64, 0);

  std::string text() const {
    return header + prelude + R"(
      .visible .entry trial(.param .u64 in, .param .u64 out) {
        .reg .b32 %t, %b, %s, %r<9>;
        .reg .b64 %in, %out, %rd<4>;
        .reg .pred %p<4>;
        .shared .align 16 .b8 smem[1024];
        mov.u32 %t, %tid.x;
        mov.u32 %b, %ctaid.x;
        mov.u32 %s, smem;
        mad.lo.u32 %s, %t, 4, %s;
        ld.param.u64 %in, [in];
        ld.param.u64 %out, [out];
        mad.wide.u32 %in, %t, 4, %in;
        mad.wide.u32 %out, %t, 4, %out;
      )" + body +
           "\n}\n.file 1 \"kernel.cu\"\n";
  }

  /// `in` holds 100, 101 and so on. Returns the fault, if there is one.
  std::optional<KernelFault> run() {
    std::vector<std::uint32_t> in(64);
    std::iota(in.begin(), in.end(), 100);
    Memory memory;
    const Address addresses[] = {memory.add({"in", std::as_writable_bytes(std::span(in)), false}),
                                 memory.add({"out", std::as_writable_bytes(std::span(out))})};
    try {
      Module(text()).launch("trial", {{blocks}, {threads}}, std::as_bytes(std::span(addresses)), memory,
                            {.most_instructions = 1 << 18});
    } catch (const KernelFault& fault) {
      return fault;
    }
    return std::nullopt;
  }
};

}  // namespace attnparity::ptx::testing
