// What threads learn of each other, against plain loops over their operands.

#include <fmt/format.h>

#include <catch2/catch_test_macros.hpp>
#include <map>
#include <random>

#include "tests/backends/ptx/numbers.hpp"

namespace attnparity::testing {
namespace {

constexpr std::size_t thread_count = 256;

/// `a` differs more from warp to warp. `b` names the lanes that take part with the thread, and `c` says if it does.
Cases teams(const std::vector<Bits>& masks) {
  std::mt19937_64 random(masks[0]);
  const Values edges = integer_values(64);
  Cases cases(thread_count);
  for (std::size_t i = 0; i < cases.size(); ++i) {
    cases[i].a = edges[i / 32 % 2 + random() % (1 + i / 64 * i / 32)];
    for (const Bits mask : masks) cases[i].b |= (mask >> i % 32 & 1) != 0 ? mask : 0;
    cases[i].c = cases[i].b != 0 ? 1 : 0;
  }
  return cases;
}

using Team = std::map<int, Bits>;  ///< Each lane's `a`.

/// The code writes d, and is run by whole warps, by halves side by side, and by a few lanes in a branch.
void check_collective(const std::string& code, const std::function<Bits(const Team&, int lane)>& reference) {
  INFO(code);
  for (const Values& masks : {Values{0xFFFFFFFF}, {0xFFFF, 0xFFFF0000}, {0x80104206}}) {
    const Cases cases = teams(masks);
    Values expected(cases.size());
    for (std::size_t i = 0; i < cases.size(); ++i) {
      Team team;
      for (int lane = 0; lane < 32; ++lane) {
        if ((cases[i].b >> lane & 1) != 0) team[lane] = cases[i / 32 * 32 + lane].a;
      }
      if (!team.empty()) expected[i] = low_bits(reference(team, static_cast<int>(i % 32)), 32);
    }
    const std::string start = "mov.b32 d, 0; cvt.u32.u64 r0, a; setp.ne.u32 p, r0, 0; @!c bra past;";
    CHECK(run_snippet({start + code + "past:", "rlrp"}, cases) == expected);
  }
}

Bits lanes_with(const Team& team, const std::function<bool(Bits)>& holds) {
  Bits lanes = 0;
  for (const auto& [lane, a] : team) lanes |= holds(a) ? Bits{1} << lane : 0;
  return lanes;
}

TEST_CASE("votes count the lanes that take part") {
  const auto yes = [](const Team& team) { return lanes_with(team, [](Bits a) { return low_bits(a, 32) != 0; }); };
  const auto no = [](const Team& team) { return lanes_with(team, [](Bits a) { return low_bits(a, 32) == 0; }); };
  const std::string result = "selp.b32 d, 1, 0, p;";
  check_collective("vote.sync.ballot.b32 d, p, b;", [&](const Team& team, int) { return yes(team); });
  check_collective("vote.sync.ballot.b32 d, !p, b;", [&](const Team& team, int) { return no(team); });
  check_collective("vote.sync.any.pred p, p, b;" + result, [&](const Team& team, int) { return yes(team) != 0; });
  check_collective("vote.sync.all.pred p, p, b;" + result, [&](const Team& team, int) { return no(team) == 0; });
  check_collective("vote.sync.uni.pred p, p, b;" + result,
                   [&](const Team& team, int) { return yes(team) == 0 || no(team) == 0; });
  check_collective("bar.warp.sync b; activemask.b32 d; and.b32 d, d, b;",
                   [&](const Team& team, int) { return yes(team) | no(team); });
  CHECK(run_snippet({"mov.b32 d, 0; @a activemask.b32 d;", "rp"}, {{0}, {1}, {0}, {1}}) == Values{0, 10, 0, 10});
}

TEST_CASE("match finds the lanes with equal values") {
  for (const int bits : {32, 64}) {
    const std::string operands = bits == 32 ? "r0, b;" : "a, b;";
    const auto equal = [&](const Team& team, int lane) {
      return lanes_with(team, [&](Bits a) { return low_bits(a ^ team.at(lane), bits) == 0; });
    };
    const auto if_all = [&](const Team& team, int lane) {
      return std::cmp_equal(std::popcount(equal(team, lane)), team.size()) ? equal(team, lane) : 0;
    };
    check_collective(fmt::format("match.any.sync.b{} d, {}", bits, operands), equal);
    check_collective(fmt::format("match.all.sync.b{} d, {}", bits, operands), if_all);
    check_collective(fmt::format("match.all.sync.b{} r1|p, {} selp.b32 d, r1, 5, p;", bits, operands),
                     [&](const Team& team, int lane) { return if_all(team, lane) == 0 ? 5 : if_all(team, lane); });
  }
}

TEST_CASE("redux folds the lanes that take part") {
  const auto check = [](std::string_view form, const Integer& type, const std::function<Whole(Whole, Whole)>& join) {
    check_collective(fmt::format("redux.sync.{} r0, r0, b; mov.b32 d, r0;", form), [&](const Team& team, int) {
      Whole total = type.value(team.begin()->second);
      for (auto each = ++team.begin(); each != team.end(); ++each) total = join(total, type.value(each->second));
      return static_cast<Bits>(total);
    });
  };
  for (const Integer& type : {s32, u32}) {
    check(fmt::format("add.{}", type.name), type, std::plus());
    check(fmt::format("min.{}", type.name), type, [](Whole a, Whole b) { return std::min(a, b); });
    check(fmt::format("max.{}", type.name), type, [](Whole a, Whole b) { return std::max(a, b); });
  }
  check("and.b32", u32, std::bit_and());
  check("or.b32", u32, std::bit_or());
  check("xor.b32", u32, std::bit_xor());
}

TEST_CASE("a shuffle reads its own lane where the other is outside its segment, and says so") {
  check_collective("bfind.u32 r1, b; shfl.sync.idx.b32 r0, r0, r1, 31, b; mov.b32 d, r0;",
                   [](const Team& team, int) { return team.rbegin()->second; });
  for (const std::string_view mode : {"up", "down", "bfly", "idx"}) {
    for (const int width : {1, 4, 16, 32}) {
      Cases cases;
      Values expected;
      for (int i = 0; i < 32 * 32; ++i) {
        const int lane = i % 32;
        const int by = (i / 32 + lane / 8) % 32;
        const int first = lane / width * width;
        const int other =
            mode == "up" ? lane - by : (mode == "down" ? lane + by : (mode == "bfly" ? lane ^ by : first + by % width));
        const bool is_inside = other < first + width && (other >= first || mode == "bfly");
        cases.push_back({static_cast<Bits>(lane), static_cast<Bits>(by)});
        expected.push_back(is_inside ? other + 100 : lane);
      }
      const int limits = (32 - width) << 8 | (mode == "up" ? 0 : 31);  // As CUDA's headers make them.
      const std::string code = fmt::format("shfl.sync.{}.b32 d|p, a, b, {}, -1; @p add.u32 d, d, 100;", mode, limits);
      INFO(code);
      CHECK(run_snippet({code, "rrr"}, cases) == expected);
    }
  }
}

TEST_CASE("barriers count the threads of a block, or of the warps that they are for") {
  const Cases cases = teams({0xFFFFFFFF});
  for (const std::string_view opcode : {"bar.red", "barrier.cta.red", "barrier.red.aligned"}) {
    for (const std::size_t size : {std::size_t{64}, thread_count}) {
      const auto check = [&](std::string_view code, const std::function<Bits(std::size_t count)>& reference) {
        const std::string barrier = size == thread_count ? "0" : "r0, 64";
        const std::string text =
            "setp.ne.u64 p, a, 0; shr.u32 r0, i, 6;" + fmt::format(fmt::runtime(code), opcode, barrier);
        Values expected;
        for (std::size_t i = 0; i < cases.size(); ++i) {
          const auto group = std::span(cases).subspan(i / size * size, size);
          expected.push_back(reference(size - std::ranges::count(group, 0, &Operands::a)));
        }
        INFO(text);
        CHECK(run_snippet({text, "rl"}, cases, {.blocks = {1}, .threads = {thread_count}}) == expected);
      };
      check("{}.popc.u32 d, {}, !p;", [&](std::size_t count) { return size - count; });
      check("{}.and.pred p, {}, p; selp.b32 d, 1, 0, p;", [&](std::size_t count) { return count == size; });
      check("{}.or.pred p, {}, !p; selp.b32 d, 1, 0, p;", [&](std::size_t count) { return count < size; });
    }
  }
}

TEST_CASE("a warp hands values to another through a barrier, at which it only arrives") {
  const std::string place = "and.b32 r0, i, 31; mov.u32 r1, common; mad.lo.u32 r0, r0, 4, r1; setp.ge.u32 p, i, 32;";
  const auto check = [&](const std::string& before, const std::string& give, const std::string& take) {
    const std::string code = place + before + "mov.b32 d, 0; @!p bra take; st.shared.b32 [r0], i;" + give +
                             "bra past; take:" + take + "ld.shared.b32 d, [r0]; past:";
    Values expected(64);
    for (int i = 0; i < 32; ++i) expected[i] = 32 + i;
    INFO(code);
    CHECK(run_snippet({code, "r"}, Cases(64)) == expected);
  };
  check("", "bar.arrive 3, 64;", "bar.sync 3, 64;");
  check("", "barrier.arrive 15, 64;", "barrier.sync.aligned 15, 64;");
  const std::string start = "setp.eq.u32 q, i, 0; @q mbarrier.init.shared.b64 [common+128], 64; bar.sync 0;";
  const std::string wait = "@!q nanosleep.u32 20; @!q bra again;";
  check(
      start, "mbarrier.arrive.shared.b64 _, [common+128];",
      "mbarrier.arrive.shared.b64 l0, [common+128]; again: mbarrier.test_wait.shared.b64 q, [common+128], l0;" + wait);
  check(start, "cvta.shared.u64 l1, common; mbarrier.arrive_drop.b64 _, [l1+128];",
        "mbarrier.arrive.noComplete.shared.b64 l0, [common+128], 1;"
        "again: mbarrier.test_wait.parity.shared.b64 q, [common+128], 0;" +
            wait);
}

TEST_CASE("an mbarrier counts arrivals, and expects fewer after a drop") {
  const auto pending_after = [](const std::string& arrivals) {
    const std::string code = "mov.u32 r0, common; mad.lo.u32 r0, i, 8, r0; mbarrier.init.shared.b64 [r0], 4;" +
                             arrivals +
                             "mbarrier.arrive.noComplete.shared.b64 l0, [r0], 1; mbarrier.pending_count.b64 d, l0;"
                             "mbarrier.inval.shared.b64 [r0];";
    return run_snippet({code, "r"}, Cases(1))[0];
  };
  CHECK(pending_after("") == 4);
  CHECK(pending_after("cp.async.mbarrier.arrive.shared.b64 [r0];") == 4);
  CHECK(pending_after("cp.async.mbarrier.arrive.noinc.shared.b64 [r0];") == 3);
  const std::string three = "mbarrier.arrive.noComplete.shared.b64 l0, [r0], 3;";
  CHECK(pending_after(three + "mbarrier.arrive.shared.b64 _, [r0];") == 4);
  CHECK(pending_after(three + "mbarrier.arrive_drop.shared.b64 _, [r0];") == 3);
}

TEST_CASE("special registers place a thread in its grid") {
  const simt::Launch launch{.blocks = {2, 3, 2}, .threads = {5, 3, 4}, .shared_bytes = 48};
  const auto check = [&](std::string_view name, const std::function<Bits(Bits thread, Bits block)>& reference) {
    Values expected;
    for (Bits i = 0; i < Bits{12} * 60; ++i) expected.push_back(low_bits(reference(i % 60, i / 60), 32));
    INFO(name);
    CHECK(run_snippet({fmt::format("mov.u32 d, {};", name), "r"}, Cases(expected.size()), launch) == expected);
  };
  check("%tid.x", [](Bits thread, Bits) { return thread % 5; });
  check("%tid.y", [](Bits thread, Bits) { return thread / 5 % 3; });
  check("%tid.z", [](Bits thread, Bits) { return thread / 15; });
  check("%ctaid.y", [](Bits, Bits block) { return block / 2 % 3; });
  check("%ctaid.z", [](Bits, Bits block) { return block / 6; });
  check("%laneid", [](Bits thread, Bits) { return thread % 32; });
  check("%warpid", [](Bits thread, Bits) { return thread / 32; });
  check("%smid", [](Bits, Bits block) { return block; });
  check("%lanemask_eq", [](Bits thread, Bits) { return Bits{1} << thread % 32; });
  check("%lanemask_lt", [](Bits thread, Bits) { return (Bits{1} << thread % 32) - 1; });
  check("%lanemask_le", [](Bits thread, Bits) { return (Bits{2} << thread % 32) - 1; });
  check("%lanemask_gt", [](Bits thread, Bits) { return -(Bits{2} << thread % 32); });
  check("%lanemask_ge", [](Bits thread, Bits) { return -(Bits{1} << thread % 32); });
  for (const auto& [name, value] : std::map<std::string, Bits>{{"%ntid.z", 4},
                                                               {"%nctaid.y", 3},
                                                               {"WARP_SZ", 32},
                                                               {"%nsmid", 108},
                                                               {"%nwarpid", 64},
                                                               {"%dynamic_smem_size", 48}}) {
    check(name, [value](Bits, Bits) { return value; });
  }
}

TEST_CASE("clocks advance over a barrier") {
  for (const auto& [name, bits] : {std::pair{"%clock", 32}, {"%clock64", 64}, {"%globaltimer", 64}}) {
    const std::string code =
        fmt::format("mov.u{1} a, {0}; bar.sync 0; mov.u{1} b, {0}; setp.lt.u{1} d, a, b;", name, bits);
    CHECK(run_snippet({code, {'p', width_letter(bits), width_letter(bits)}}, Cases(64)) == Values(64, 1));
  }
}

}  // namespace
}  // namespace attnparity::testing
