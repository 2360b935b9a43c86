#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <set>

#include "framework/base/core/parallel.hpp"
#include "tests/backends/ptx/support.hpp"
#include "tests/backends/says.hpp"

namespace attnparity::ptx::testing {
namespace {

using Catch::Matchers::ContainsSubstring;

/// Line 7 is the one to blame.
void require_finding(Trial trial, Finding finding, const std::string& words) {
  CAPTURE(trial.body);
  const auto fault = trial.run();
  REQUIRE(fault);
  CHECK_THAT(fault->what(), ContainsSubstring("kernel.cu:7: ") && ContainsSubstring(words));
  CHECK(fault->finding() == finding);
  CHECK(fault->where().line == 7);
}

/// Returns `out`.
std::vector<std::uint32_t> require_honest(Trial trial) {
  CAPTURE(trial.body);
  const auto fault = trial.run();
  REQUIRE((fault ? fault->what() : std::string()).empty());
  return trial.out;
}

const std::string line_3 = ".loc 1 3 0\n";
const std::string line_7 = ".loc 1 7 0\n";
const std::string read_other_warp = "xor.b32 %r1, %s, 128; ld.shared.u32 %r2, [%r1];";
const std::string give = ".loc 1 9 0\n st.global.u32 [%out], %r2;";
const std::string copy = "cp.async.ca.shared.global [%s], [%in], 4; cp.async.commit_group;";

}  // namespace

TEST_CASE("an access outside its memory is found, with the distance") {
  using enum Finding;
  require_finding({line_7 + "ld.global.u32 %r1, [%in+8];"}, out_of_bounds,
                  "a read of 4 bytes is out of bounds: it ends 4 bytes past the end of in, which has 256 bytes (kernel "
                  "trial, block 0, thread 62)");
  require_finding({line_7 + "st.u32 [%out+-16], 1;"}, out_of_bounds, "starts 16 bytes before out");
  require_finding({line_7 + "red.global.add.u32 [%out+4000000000], 1;"}, out_of_bounds, "past the end of out");
  require_finding({line_7 + "ld.global.u32 %r1, [0];"}, out_of_bounds, "null pointer");
  require_finding({line_7 + "ld.global.u32 %r1, [0x7F0000000000];"}, host_address, "the host's");
  require_finding({line_7 + "st.shared.u32 [%s+800], 1;"}, out_of_bounds, "shared memory, which has 1,024 bytes");
  require_finding({line_7 + "ld.shared.u32 %r1, [%s+-4];"}, out_of_bounds, "4 bytes before shared memory");
  require_finding({".local .b32 x[2];" + line_7 + "st.local.u32 [x+8], 1;"}, out_of_bounds, "local memory");
  require_finding({line_7 + "ld.param.u32 %r1, [out+8];"}, out_of_bounds, "the kernel's parameters");
  require_finding({.body = line_7 + "ld.const.u32 %r1, [c+4];", .prelude = ".const .u32 c = 1;"}, out_of_bounds,
                  "constant");
  require_finding({.body = line_7 + "ld.global.u32 %r1, [g+4];", .prelude = ".global .u32 g, h;"}, out_of_bounds,
                  "variable g");
  require_finding({line_7 + "cp.async.ca.shared.global [%s], [%in+4], 4;"}, out_of_bounds, "past the end of in");
  require_finding({line_7 + "cp.async.ca.shared.global [%s], [%in], 4, 8;"}, out_of_bounds, "given 8 to read");
}

TEST_CASE("what a guard or a size of 0 leaves out is no access") {
  require_honest({"setp.lt.u32 %p1, %t, 62; @%p1 ld.global.u32 %r1, [%in+8]; prefetch.global.L2 [%in+9000];"});
  const auto out =
      require_honest({"setp.lt.u32 %p1, %t, 63; selp.u32 %r1, 1, 0, %p1;"
                      "cp.async.ca.shared.global [%s], [%in+4], 4, %r1; cp.async.wait_all;"
                      "ld.shared.u32 %r2, [%s];" +
                      give});
  CHECK(out[62] == 163);
  CHECK(out[63] == 0);
}

TEST_CASE("a misaligned access and a write to an input are found") {
  require_finding({line_7 + "ld.global.v2.u32 {%r1, %r2}, [%in];"}, Finding::misaligned, "at byte 4 of in");
  require_finding({line_7 + "ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%r1}, [%s];"}, Finding::misaligned, "shared");
  require_finding({line_7 + "st.global.u32 [%in], 0;"}, Finding::write_to_input, "a write to in");
  require_finding({line_7 + "atom.add.u32 %r1, [%in], 0;"}, Finding::write_to_input, "a write to in");
}

TEST_CASE("undefined shared memory is a finding just where the results depend on it") {
  const std::string read = line_7 + "ld.shared.u32 %r2, [%s];";
  require_finding({read + give}, Finding::undefined_value, "read before it is written");
  require_finding({read + "max.f32 %r2, %r2, 0f3F800000;" + give}, Finding::undefined_value,
                  "read before it is written");
  require_finding({read + "mul.f32 %r2, %r2, 0f00000000;" + give}, Finding::undefined_value,
                  "read before it is written");
  require_finding({"st.shared.u16 [%s], 1;" + read + give}, Finding::undefined_value, "read before it is written");
  const std::string harmless = line_3 + "ld.shared.u32 %r3, [%s+512];";
  require_finding({harmless + read + harmless + give}, Finding::undefined_value, "read before it is written");

  // Branched on, and then masked; with a sum in place, which a second run must not add again.
  const auto out = require_honest({read +
                                   "setp.lt.s32 %p1, %r2, 0; @%p1 bra past; add.u32 %r2, %r2, 1; past:"
                                   "and.b32 %r2, %r2, 0; ld.global.u32 %r3, [%out]; add.u32 %r3, %r3, 5;"
                                   "add.u32 %r2, %r2, %r3;" +
                                   give + "red.global.add.u32 [%out], 1;"});
  CHECK(out == std::vector<std::uint32_t>(64, 6));
}

TEST_CASE("a copy is defined only after its own group is waited for") {
  const std::string second = "cp.async.ca.shared.global [%s+512], [%in], 4; cp.async.commit_group;";
  const std::string read = line_7 + "ld.shared.u32 %r2, [%s];" + give;
  const std::string words = "before its cp.async is waited for";
  require_finding({copy + read}, Finding::undefined_value, words);
  require_finding({copy + "bar.sync 0;" + read}, Finding::undefined_value, words);
  require_finding({second + copy + "cp.async.wait_group 1;" + read}, Finding::undefined_value, words);
  require_finding({"cp.async.ca.shared.global [%s], [%in], 4; cp.async.wait_group 0;" + read}, Finding::undefined_value,
                  words);
  require_finding({copy + "st.shared.u32 [%s], 0; cp.async.wait_all;" + read}, Finding::undefined_value, "was pending");
  CHECK(require_honest({copy + second + "cp.async.wait_group 1;" + read})[5] == 105);
  CHECK(require_honest({copy + "cp.async.wait_all; bar.sync 0;" + read_other_warp + give})[5] == 137);
}

TEST_CASE("each kind of race between warps is found, whichever warp goes first") {
  const std::string guard = GENERATE("@%p1 ", "@!%p1 ");
  const std::string other = guard == "@%p1 " ? "@!%p1 " : "@%p1 ";
  const auto require_race = [&](const std::string& first, const std::string& second) {
    Trial trial{"st.shared.u32 [smem], 0; setp.lt.u32 %p1, %t, 32; bar.sync 0;" + line_3 + guard + first + line_7 +
                other + second};
    CAPTURE(trial.body);
    const auto fault = trial.run();
    REQUIRE(fault);
    CHECK(fault->finding() == Finding::race);
    CHECK_THAT(fault->what(),
               ContainsSubstring("kernel.cu:3") && ContainsSubstring("kernel.cu:7") && ContainsSubstring("byte 0"));
  };
  require_race("st.shared.u32 [smem], 1;", "ld.shared.u8 %r2, [smem];");
  require_race("st.shared.u32 [smem], 1;", "st.shared.u32 [smem], 2;");
  require_race("red.shared.add.u32 [smem], 1;", "ld.shared.u32 %r2, [smem];");
  require_race("cp.async.ca.shared.global [smem], [%in], 4; cp.async.wait_all;", "st.shared.u32 [smem], 1;");
}

TEST_CASE("a wait for a copy is no barrier") {
  require_finding({copy + "bar.sync 0; cp.async.wait_all;" + line_7 + read_other_warp}, Finding::race, "no barrier");
}

TEST_CASE("equal values, neighbouring bytes, atomics and flags are no races") {
  CHECK(require_honest({"st.shared.u32 [smem], 9; ld.shared.u32 %r2, [smem];" + give})[40] == 9);
  CHECK(require_honest({"shr.u32 %r1, %t, 5; st.shared.u8 [%r1], %r1; ld.shared.u8 %r2, [%r1];" + give})[40] == 1);
  CHECK(require_honest({"st.shared.u32 [smem], 0; bar.sync 0; atom.shared.add.u32 %r1, [smem], 1; bar.sync 0;"
                        "ld.shared.u32 %r2, [smem];" +
                        give})[0] == 64);
  CHECK(require_honest({"st.shared.u32 [smem+512], 0; bar.sync 0; setp.lt.u32 %p1, %t, 32; @%p1 bra wait;"
                        "st.shared.u32 [%s], 8; membar.cta; st.volatile.shared.u32 [smem+512], 1; ret;"
                        "wait: ld.volatile.shared.u32 %r1, [smem+512]; setp.eq.u32 %p1, %r1, 0; @%p1 bra wait;" +
                        read_other_warp + give})[0] == 8);
}

TEST_CASE("blocks that update one place without atomics are in a race") {
  const auto two_blocks = [](const std::string& body) { return Trial{.body = body, .blocks = 2}; };
  const std::string read = "ld.global.u32 %r1, [%out];";
  require_finding(
      two_blocks(read + "add.u32 %r1, %r1, %b; add.u32 %r1, %r1, 1;" + line_7 + "st.global.u32 [%out], %r1;"),
      Finding::race, "two blocks read out, and write different values to its byte 0");
  require_honest(two_blocks(read + "st.global.u32 [%out], %b; st.global.u32 [%out], 5;"));
  CHECK(require_honest(two_blocks("shr.u32 %r2, %t, 5; setp.ne.u32 %p1, %r2, %b; @%p1 ret;" + read +
                                  "add.u32 %r2, %r1, %b;" + give))[32] == 1);
}

TEST_CASE("a named barrier orders only its own warps") {
  const auto trial = [](const std::string& partner) {
    return Trial{.body = line_7 +
                         "st.shared.u32 [%s], %t; shr.u32 %r1, %t, 6; add.u32 %r1, %r1, 1; bar.sync %r1, 64;"
                         "setp.ge.u32 %p1, %t, 64; xor.b32 %r1, %s, " +
                         partner + ";" + line_7 + "ld.shared.u32 %r2, [%r1];",
                 .threads = 128};
  };
  require_honest(trial("128"));
  require_finding(trial("256"), Finding::race, "no barrier");
  CHECK(require_honest({"setp.lt.u32 %p1, %t, 32; @%p1 bra take; st.shared.u32 [%s], 4; bar.arrive 1, 64; ret;"
                        "take: bar.sync 1, 64;" +
                        read_other_warp + give})[0] == 4);
}

TEST_CASE("an atomic, an early arrival or another warp's barrier hides no race") {
  const std::string start =
      "st.shared.u32 [smem], 0; st.shared.u32 [smem+512], 0; bar.sync 0; setp.lt.u32 %p1, %t, 32;" + line_7;
  const std::string race = "@%p1 st.shared.u32 [smem], 1; @!%p1 ld.shared.u32 %r2, [smem];";
  require_finding({start + "atom.shared.add.u32 %r1, [smem+512], 1; add.u32 %r3, %r1, 1;" + race}, Finding::race,
                  "byte 0");
  require_finding({start + "atom.shared.add.u32 %r1, [smem], 1; @%p1 ld.shared.u32 %r2, [smem];"}, Finding::race,
                  "byte 0");
  require_finding({start + "@%p1 bar.arrive 1, 64; @!%p1 bar.sync 1, 64;" + race}, Finding::race, "byte 0");
  require_finding({start + "@%p1 ld.shared.u32 %r2, [smem]; @%p1 bar.sync 1, 32; @!%p1 bar.sync 2, 32;"
                           "@!%p1 ld.shared.u32 %r2, [smem]; @!%p1 st.shared.u32 [smem], 1;"},
                  Finding::race, "byte 0");
  require_finding({start + "@%p1 st.shared.u32 [smem], 0; @!%p1 st.shared.u32 [smem], 5;"}, Finding::race, "byte 0");
  require_finding({start + "@!%p1 st.shared.u32 [smem], 0; @%p1 st.shared.u32 [smem], 5;"}, Finding::race, "byte 0");
}

TEST_CASE("a loop of swaps is an atomic, also on a word that sticks out of its tensor") {
  const auto add = [](const std::string& place, const std::string& amount) {
    return line_7 + "ld" + place + " %r1, [%rd1]; again: add.u32 %r3, %r1, " + amount + "; atom.cas" + place +
           " %r4, [%rd1], %r1, %r3; setp.ne.u32 %p1, %r4, %r1; mov.u32 %r1, %r4; @%p1 bra again; bar.sync 0;";
  };
  CHECK(require_honest({"st.shared.u32 [smem], 0; bar.sync 0; mov.u64 %rd1, smem;" + add(".shared.b32", "1") +
                        "ld.shared.u32 %r2, [smem];" + give})[0] == 64);
  const std::string last_half = "mov.u64 %rd1, halves+4;";
  const std::string halves = ".global .align 4 .u16 halves[3];";
  CHECK(require_honest({.body = last_half + add(".global.b32", "1") + "ld.global.u16 %r2, [halves+4];" + give,
                        .prelude = halves})[0] == 64);
  require_finding({.body = last_half + add(".global.b32", "65536"), .prelude = halves}, Finding::out_of_bounds,
                  "2 bytes past");
}

TEST_CASE("a barrier of half a warp lets no other lane go") {
  CHECK(
      require_honest({"setp.ge.u32 %p1, %t, 16; @%p1 bra upper; back: bar.warp.sync -1; ld.shared.u32 %r2, [smem+64];" +
                          give + "ret; upper: bar.warp.sync 0xFFFF0000; st.shared.u32 [%s], %t; bra back;",
                      32})[0] == 16);
}

TEST_CASE("a second run of a block gets the tickets of the first") {
  const std::string ticket = "atom.global.add.u32 %r1, [next], 1; setp.ne.u32 %p1, %r1, 0; @%p1 ret;";
  require_finding(
      {.body = ticket + line_7 + "ld.shared.u32 %r2, [%s];" + give, .threads = 1, .prelude = ".global .u32 next;"},
      Finding::undefined_value, "before it is written");
  CHECK(require_honest(
            {.body = "ld.shared.u32 %r3, [%s]; wait: ld.volatile.global.u32 %r1, [next]; setp.ne.u32 %p1, %r1, %b;"
                     "@%p1 bra wait; mov.u32 %r2, %b;" +
                     give + "red.global.add.u32 [next], 1;",
             .threads = 1,
             .blocks = 3,
             .prelude = ".global .u32 next;"})[0] == 2);
}

TEST_CASE("warps that update one place of global memory need a barrier between") {
  const std::string add = "ld.global.u32 %r1, [%rd1]; add.u32 %r1, %r1, 1; st.global.u32 [%rd1], %r1;";
  const std::string start = line_7 + "ld.param.u64 %rd1, [out]; setp.lt.u32 %p1, %t, 32;";
  require_finding({start + add}, Finding::race, "two warps read out");
  CHECK(require_honest({start + "@%p1 bra one;" + add + "one: bar.sync 0; @!%p1 ret;" + add})[0] == 2);
}

TEST_CASE("a copy that an mbarrier tracks is defined once a wait on that is over") {
  const std::string start =
      "mbarrier.init.shared.b64 [smem+512], 64; bar.sync 0; cp.async.ca.shared.global [%s], [%in], 4;"
      "cp.async.mbarrier.arrive.noinc.shared.b64 [smem+512];";
  const std::string wait = "wait: mbarrier.test_wait.parity.shared.b64 %p1, [smem+512], 0; @!%p1 bra wait;";
  CHECK(require_honest({start + wait + read_other_warp + give})[0] == 132);
  require_finding({start + "bar.sync 0;" + line_7 + read_other_warp + give}, Finding::undefined_value, "waited for");
}

TEST_CASE("a wmma tile needs whole 16 bytes, and a shuffle its source in the mask") {
  const std::string load = line_7 + "wmma.load.a.sync.aligned.row.m16n16k16.shared.bf16 {%r1, %r2, %r3, %r4}, ";
  require_honest({load + "[smem+16], 24;"});
  require_finding({load + "[smem], 18;"}, Finding::misaligned, "0 past one, and 36");
  require_finding({load + "[smem+4], 16;"}, Finding::misaligned, "4 past one");
  require_finding({line_7 + "shfl.sync.bfly.b32 %r2, %t, 16, 31, 0xFFFF;" + give}, Finding::undefined_value,
                  "takes no part");
}

TEST_CASE("CUDA's own shared memory is unsupported only where it is used") {
  const std::string take = "mov.u32 %r1, %reserved_smem_offset_1;";
  require_honest({take});
  CHECK_THROWS_AS(Trial{take + "ld.shared.u32 %r2, [%r1+4];"}.run(), Unsupported);
}

TEST_CASE("a register starts as NaN") { CHECK(require_honest({give})[0] == UINT32_MAX); }

TEST_CASE("a barrier that cannot complete is found, but threads that have ended are not waited for") {
  const std::string half = "setp.lt.u32 %p1, %t, 16;";
  require_finding({line_7 + "bar.sync 1, 96;"}, Finding::barrier, "64 of its 96 threads");
  require_finding({"shr.u32 %r1, %t, 5;" + line_7 + "bar.sync %r1;"}, Finding::barrier, "barrier 0 cannot complete");
  require_finding({half + line_7 + "@%p1 bar.sync 0;" + line_3 + "bar.sync 0;"}, Finding::barrier,
                  "waits at kernel.cu:3");
  require_finding({half + line_7 + "@%p1 shfl.sync.bfly.b32 %r1, %t, 1, 31, -1; bar.sync 0;"}, Finding::barrier,
                  "lane 16");
  require_finding({half + "@%p1 exit;" + line_7 + "movmatrix.sync.aligned.m8n8.trans.b16 %r1, %t;"}, Finding::barrier,
                  "32 lanes");
  require_finding({half + "@!%p1 exit;" + line_7 + "shfl.sync.down.b32 %r2, %t, 8, 31, -1;" + give},
                  Finding::undefined_value, "a lane that takes no part");
  CHECK(require_honest({half + "@!%p1 ret; bar.sync 0; mov.u32 %r2, 1;" + give})[15] == 1);
}

TEST_CASE("lanes that part come together again, wherever the compiler put their code") {
  CHECK(require_honest({"mov.u32 %r1, 1; setp.eq.u32 %p1, %t, 1; @%p1 bra cold;"
                        "back: add.u32 %r3, %r1, %t; shfl.sync.bfly.b32 %r2, %r3, 1, 31, -1;" +
                        give + "ret; cold: add.u32 %r4, %t, 40; mov.u32 %r1, %r4; bra back;"})[0] == 42);
  CHECK(require_honest({"setp.eq.u32 %p1, %t, 1; @%p1 bra one; bar.warp.sync -1; ld.shared.u32 %r2, [%s+4]; bra end;"
                        "one: st.shared.u32 [%s], 3; bar.warp.sync -1; end: setp.eq.u32 %p1, %t, 0; @!%p1 ret;" +
                        give})[0] == 3);
  // A lock, which lanes of one warp take in turn.
  CHECK(require_honest({.body = "spin: atom.global.cas.b32 %r1, [lock], 0, 1; setp.ne.u32 %p1, %r1, 0; @%p1 bra spin;"
                                "ld.param.u64 %rd1, [out]; ld.u32 %r2, [%rd1]; add.u32 %r2, %r2, 1; st.u32 [%rd1], %r2;"
                                "atom.global.exch.b32 %r1, [lock], 0;",
                        .threads = 4,
                        .prelude = ".global .u32 lock;"})[0] == 4);
}

TEST_CASE("an endless loop and a trap are found, and so is a lock that is never released") {
  require_finding({"again: add.u32 %r1, %r1, 1;" + line_7 + "bra again;"}, Finding::endless_loop,
                  "262,144 instructions");
  require_finding({"again: bar.sync 0;" + line_7 + "bra again;"}, Finding::endless_loop, "a loop has not ended");
  require_finding({line_7 + "trap;"}, Finding::trap, "traps");
  require_finding(
      {.body = line_7 + "spin: atom.global.cas.b32 %r1, [lock], 0, 1; setp.ne.u32 %p1, %r1, 0; @%p1 bra spin;",
       .threads = 1,
       .blocks = 5,
       .prelude = ".global .u32 lock;"},
      Finding::endless_loop, "block 1");
}

TEST_CASE("a kernel that has looped endlessly may still run as long as any other") {
  const Module module(header + R"(.entry k(.param .u32 count) { .reg .b32 %left; .reg .pred %p;
    ld.param.u32 %left, [count]; again: sub.u32 %left, %left, 2; setp.ne.u32 %p, %left, 0; @%p bra again; })");
  const auto count_down = [&](std::uint32_t count) {
    module.launch("k", {}, std::as_bytes(std::span(&count, 1)), {}, {.most_instructions = 1 << 22});
  };
  count_down(2);
  CHECK_THROWS_AS(count_down(1), KernelFault);
  CHECK_NOTHROW(count_down(1 << 21));  // Three quarters of the limit.
  CHECK_THROWS_AS(count_down(1), KernelFault);
}

TEST_CASE("blocks may wait for later ones, as many as an A100 holds") {
  const auto all_meet = [](int blocks) {
    return Trial{.body = line_7 +
                         "setp.ne.u32 %p1, %t, 0; @%p1 ret; red.global.add.u32 [come], 1; mov.u32 %r2, %nctaid.x;"
                         "wait: ld.volatile.global.u32 %r1, [come]; setp.lt.u32 %p1, %r1, %r2; @%p1 bra wait;" +
                         give,
                 .threads = 1024,
                 .blocks = blocks,
                 .prelude = ".global .u32 come;"};
  };
  CHECK(require_honest(all_meet(216))[0] == 216);
  require_finding(all_meet(217), Finding::endless_loop, "a loop has not ended");
}

TEST_CASE("the order of independent blocks changes from launch to launch") {
  const Module module(header + ".global .u32 last; .entry k() { st.global.u32 [last], %ctaid.x; }");
  set_thread_count(1);
  std::vector<int> lasts;
  for (int launch = 0; launch < 2; ++launch) {
    module.launch("k", {{9}, {1}}, {}, {});
    lasts.push_back(std::to_integer<int>(module.variable("last")->front()));
  }
  set_thread_count(0);
  CHECK(lasts == std::vector{0, 8});
}

TEST_CASE("the fault is that of the first block, and has the user's line of an inlined call") {
  Trial trial{.body =
                  "setp.ge.u32 %p1, %b, 5;\n.loc 1 20 1\n.loc 1 7 3, function_name f, inlined_at 1 20 1\n"
                  ".loc 2 99 1, function_name g, inlined_at 1 7 3\n @%p1 trap;",
              .blocks = 200,
              .prelude = ".file 2 \"/opt/triton/language/standard.py\"\n"};
  require_finding(trial, Finding::trap, "block 5, thread 0, called from kernel.cu:20)");
  CHECK_THAT(Trial{"trap;"}.run()->what(), ContainsSubstring("of the PTX"));
}

TEST_CASE("a launch that a GPU refuses is a fault") {
  const Module module(header + ".entry k() .maxntid 64 { ret; } .entry exact() .reqntid 32, 2 { ret; }");
  const auto check_refused = [&](const char* kernel, const simt::Launch& config, const char* words) {
    CHECK_THROWS_MATCHES(module.launch(kernel, config, {}, {}), KernelFault, attnparity::testing::says(words));
  };
  check_refused("k", {{1}, {65}}, "at most 64 threads, got (65, 1, 1)");
  check_refused("k", {{0}, {1}}, "allows no (0, 1, 1) blocks");
  check_refused("k", {{1, 65536}, {1}}, "allows no (1, 65536, 1) blocks");
  check_refused("k", {{1}, {1}, a100::most_shared_bytes + 1}, "166912 bytes of shared memory");
  check_refused("exact", {{1}, {64}}, "exactly 64 threads");
  CHECK_NOTHROW(module.launch("exact", {{1}, {32, 2}, a100::most_shared_bytes}, {}, {}));
}

TEST_CASE("a sum by atomics does not repeat, as on a GPU") {
  const Module module(header + R"(.global .f32 sum; .global .u32 count;
    .entry k() { .reg .b32 %r, %old; mov.u32 %r, %ctaid.x; add.u32 %r, %r, 1; cvt.rn.f32.u32 %r, %r; rcp.rn.f32 %r, %r;
                 atom.global.add.f32 %old, [sum], %r; atom.global.add.u32 %old, [count], 1; })");
  auto& sum = *reinterpret_cast<float*>(module.variable("sum")->data());
  std::set<float> sums;
  set_thread_count(1);
  for (int launch = 0; launch < 6; ++launch) {
    sum = 0;
    module.launch("k", {{2000}, {1}}, {}, {});
    sums.insert(sum);
  }
  set_thread_count(0);
  CHECK(sums.size() > 1);
}

}  // namespace attnparity::ptx::testing
