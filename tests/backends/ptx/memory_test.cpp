// Loads, stores, copies and atomics in every space, against the host's bytes.

#include <fmt/format.h>

#include <catch2/catch_test_macros.hpp>
#include <cmath>

#include "tests/backends/ptx/numbers.hpp"

namespace attnparity::testing {
namespace {

/// `setup` puts the address of 32 bytes of the thread's own into l1.
struct Place {
  std::string_view space;
  std::string setup;
};

const std::string in_shared = "mov.u64 l1, common; and.b32 r0, i, 63; mad.wide.u32 l1, r0, 32, l1;";
const std::vector<Place> places{{".global", "cvta.to.global.u64 l1, slot;"},
                                {".shared", in_shared},
                                {"", "cvta.global.u64 l1, slot;"},
                                {".shared::cta", in_shared + "cvta.shared.u64 l1, l1; cvta.to.shared.u64 l1, l1;"},
                                {"", in_shared + "cvta.shared.u64 l1, l1;"},
                                {".local", "mov.u64 l1, private;"},
                                {"", "cvta.local.u64 l1, private;"}};

/// {0} stands for the space.
void check_at(const Place& place, const std::string& code, const std::string& widths, const Cases& cases,
              const Reference& reference) {
  check_form({place.setup + fmt::format(fmt::runtime(code), place.space), widths}, cases, reference);
}

TEST_CASE("loads extend their type, and stores write only its bytes") {
  const Cases cases = combinations(integer_values(64), {0x0123456789ABCDEF, 0xF8F9FAFBFCFDFEFF});
  for (const Place& place : places) {
    for (const Integer& type : integers) {
      const int shift = type.bits % 64;
      const std::string fill = "st{0}.b64 [l1], a;";
      for (const int bits : {std::max(type.bits, 16), 64}) {
        check_at(place, fill + fmt::format("ld{{0}}.{} d, [l1+{}];", type.name, shift / 8), {width_letter(bits), 'l'},
                 cases, [&](const Operands& x, Bits) { return static_cast<Bits>(type.value(x.a >> shift)); });
      }
      check_at(place, fill + fmt::format("st{{0}}.{} [l1+{}], b; ld{{0}}.f64 d, [l1];", type.name, shift / 8), "lll",
               cases, [&](const Operands& x, Bits) { return x.a ^ low_bits(x.a >> shift ^ x.b, type.bits) << shift; });
    }
  }
}

TEST_CASE("vectors lie in memory with their first element lowest") {
  const Cases cases = combinations(integer_values(64), integer_values(64));
  for (const Place& place : places) {
    const auto check = [&](const std::string& code, const std::function<Bits(Bits a, Bits b)>& reference) {
      check_at(place, "st{0}.v2.b64 [l1], {{a, b}};" + code, "lll", cases,
               [&](const Operands& x, Bits) { return reference(x.a, x.b); });
    };
    const std::string halves = "{{h0, h1, h2, h3}}";
    check("ld{0}.v2.f64 {{_, d}}, [l1];", [](Bits, Bits b) { return b; });
    check("ld{0}.v2.u64 {{l1, d}}, [l1];", [](Bits, Bits b) { return b; });
    check("ld{0}.v4.f32 {{r0, r1, r2, r3}}, [l1]; mov.b64 d, {{r1, r2}};",
          [](Bits a, Bits b) { return a >> 32 | b << 32; });
    check("ld{0}.v4.b16 {{h0, h1, h2, h3}}, [l1+8]; mov.b64 d, {{h0, h1, h2, h3}};", [](Bits, Bits b) { return b; });
    check("ld{0}.v2.s16 {{r0, r1}}, [l1]; cvt.s64.s32 d, r1;",
          [](Bits a, Bits) { return static_cast<std::int16_t>(a >> 16); });
    check("ld{0}.v4.s8 " + halves + ", [l1]; cvt.s64.s16 d, h2;",
          [](Bits a, Bits) { return static_cast<std::int8_t>(a >> 16); });
    check("st{0}.v4.b32 [l1], {{1, 2, 3, 4}}; ld{0}.b64 d, [l1+8];", [](Bits, Bits) { return 0x400000003; });
    check("st{0}.v4.b16 [l1], {{1, -2, 3, 4}}; ld{0}.b64 d, [l1];", [](Bits, Bits) { return 0x40003FFFE0001; });
    check("mov.b64 " + halves + ", b; st{0}.v2.b8 [l1], {{h1, h0}}; ld{0}.b64 d, [l1];",
          [](Bits a, Bits b) { return a >> 16 << 16 | low_bits(b, 8) << 8 | low_bits(b >> 16, 8); });
  }
}

TEST_CASE("orders, fences and cache hints change no value") {
  const Cases cases = combinations(integer_values(32));
  const char* with_policy =
      "createpolicy.fractional.L2::evict_last.L2::evict_first.b64 l1, 0.5;"
      "st.global.L1::evict_last.L2::cache_hint.b32 [slot], a, l1; ld.global.L2::cache_hint.b32 d, [slot], l1;";
  for (const std::string code :
       {"st.volatile.global.b32 [slot], a; membar.gl; ld.volatile.global.b32 d, [slot];",
        "st.release.gpu.b32 [slot], a; fence.acq_rel.sys; ld.acquire.cta.global.b32 d, [slot];",
        "st.weak.global.wt.b32 [slot], a; fence.sc.cta; ld.relaxed.sys.global.L1::no_allocate.b32 d, [slot];",
        "st.global.cs.b32 [slot+4], a; add.u64 l1, slot, 8; ldu.global.b32 d, [l1+-4];",
        "st.global.cg.b32 [slot], a; prefetch.global.L2 [slot+99999999]; ld.global.ca.nc.L2::128B.b32 d, [slot];",
        with_policy}) {
    check_form({code, "rr"}, cases, [](const Operands& x) { return x.a; });
  }
}

TEST_CASE("generic addresses know their space, and reach constants") {
  const std::vector<std::string> spaces{"global", "shared", "local", "const"};
  const std::vector<std::string> sources{"slot", "dynamic", "private", "constants"};
  for (std::size_t i = 0; i < spaces.size(); ++i) {
    for (const std::string& asked : spaces) {
      check_form({fmt::format("cvta.{}.u64 l1, {}; isspacep.{} d, l1;", spaces[i], sources[i], asked), "p"}, Cases(4),
                 [&](const Operands&) { return asked == spaces[i]; });
    }
  }
  for (const char* code : {"mov.u64 l1, constants; add.u64 l1, l1, a; ld.const.s32 d, [l1];",
                           "cvta.const.u64 l1, constants; add.u64 l1, l1, a; ld.s32 d, [l1];"}) {
    check_form({code, "ll"}, combinations({0, 4, 4, 0}), [](const Operands& x) { return x.a == 0 ? 7 : -9; });
  }
}

TEST_CASE("cp.async copies the bytes that it is told to read, and fills the rest with zeros") {
  const std::string start =
      in_shared + "st.shared.v2.b64 [l1], {-1, -1}; st.global.v2.b64 [slot], {a, a}; setp.ne.u32 p, b, 0;";
  for (const auto& [cache, size] : {std::pair{"ca", Bits{4}}, {"ca", 8}, {"ca", 16}, {"cg", 16}}) {
    const auto check = [&](std::string_view operand, std::string_view wait, const std::function<Bits(Bits)>& given) {
      const Bits last = size == 16 ? 8 : 0;
      const std::string code = fmt::format("cp.async.{}.shared.global [l1], [slot], {}{}; {} ld.shared.b64 d, [l1+{}];",
                                           cache, size, operand, wait, last);
      check_form({start + code, "llr"}, combinations(integer_values(64), {0, 1, size - 1, size}),
                 [&](const Operands& x) {
                   const Bits kept = size == 4 ? ~Bits{0} << 32 : 0;
                   return kept | low_bits(x.a, static_cast<int>(8 * (std::max(given(x.b), last) - last)));
                 });
    };
    check("", "cp.async.wait_all;", [&](Bits) { return size; });
    check(", b", "cp.async.commit_group; cp.async.wait_group 0;", [](Bits b) { return b; });
    check(", p", "cp.async.commit_group; cp.async.commit_group; cp.async.wait_group 1;",
          [&](Bits b) { return b != 0 ? 0 : size; });
  }
}

/// The new value is `reference`, and atom gives the old one.
void check_atomic(const Place& place, const std::string& form, int bits, const Cases& cases,
                  const Reference& reference) {
  const bool is_swap = has(form, "cas") || has(form, "exch");
  const std::string widths(4, width_letter(bits));
  const std::string fill = fmt::format("st{{0}}.b{} [l1+8], a;", bits);
  const std::string fetch = fmt::format("ld{{0}}.b{} d, [l1+8];", bits);
  const std::string rest = has(form, "cas") ? "[l1+8], b, c;" : "[l1+8], b;";
  check_at(place, fill + "atom{0}." + form + " b, " + rest + fetch, widths, cases, reference);
  check_at(place, fill + "atom.acq_rel.gpu{0}." + form + " d, " + rest, widths, cases,
           [](const Operands& x, Bits) { return x.a; });
  if (!is_swap) check_at(place, fill + "red{0}." + form + ' ' + rest + fetch, widths, cases, reference);
}

TEST_CASE("atomics update integers") {
  for (const Place& place : std::span(places).first(3)) {
    for (const Integer& type : integers_from(16)) {
      const Values values = integer_values(type.bits);
      const auto check = [&](const std::string& form, const std::function<Whole(Whole, Whole)>& update) {
        check_atomic(place, form, type.bits, combinations(values, values, {5}), [&](const Operands& x, Bits) {
          return static_cast<Bits>(update(type.value(x.a), type.value(x.b)));
        });
      };
      const std::string untyped = fmt::format("b{}", type.bits);
      const std::string typed(type.name);
      if (!type.is_signed()) check("cas." + untyped, [](Whole old, Whole b) { return old == b ? 5 : old; });
      if (type.bits == 16) continue;
      check("min." + typed, [](Whole old, Whole b) { return std::min(old, b); });
      check("max." + typed, [](Whole old, Whole b) { return std::max(old, b); });
      if (typed != "s64") check("add." + typed, std::plus());
      if (type.is_signed()) continue;
      check("and." + untyped, std::bit_and());
      check("or." + untyped, std::bit_or());
      check("xor." + untyped, std::bit_xor());
      check("exch." + untyped, [](Whole, Whole b) { return b; });
      if (type.bits == 64) continue;
      check("inc.u32", [](Whole old, Whole b) { return old > b ? 0 : (old + 1) % (b + 1); });
      check("dec.u32", [](Whole old, Whole b) { return old > b ? b : (old + b) % (b + 1); });
    }
  }
}

TEST_CASE("atomics add floating-point numbers, and flush fp32 in global memory") {
  for (const Place& place : std::span(places).first(3)) {
    for (const Float& type : {f16, f32, f64}) {
      const std::string_view flush = type.bits() == 32 && place.space != ".shared" ? ".ftz" : "";
      const auto sum = [&](Bits a, Bits b, Bits given) {
        const auto add = [&] { return type.value(type.flushed(a, flush)) + type.value(type.flushed(b, flush)); };
        return result_of(flush, type, nearly_exact(add, ".rn"), given);
      };
      Cases cases = combinations(type.values(4), type.values(4));
      check_atomic(place, fmt::format("add{}.{}", type.bits() == 16 ? ".noftz" : "", type.name), type.bits(), cases,
                   [&](const Operands& x, Bits given) { return sum(x.a, x.b, given); });
      if (type.bits() != 16) continue;
      for (Operands& x : cases) x = {x.a << 16 | x.b, x.b << 16 | x.b};
      check_atomic(place, "add.noftz.f16x2", 32, cases,
                   [&](const Operands& x, Bits) { return sum(x.a >> 16, x.b >> 16, 0) << 16 | sum(x.a, x.b, 0); });
    }
  }
}

}  // namespace
}  // namespace attnparity::testing
