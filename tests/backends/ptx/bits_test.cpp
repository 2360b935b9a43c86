// Instructions on bits, against <bit> and against loops that make one bit at a time.

#include <fmt/format.h>

#include <bit>
#include <catch2/catch_test_macros.hpp>

#include "tests/backends/ptx/numbers.hpp"

namespace attnparity::testing {
namespace {

const Values counts{0, 1, 5, 8, 15, 16, 17, 31, 32, 33, 63, 64, 65, 255, 256, 259, 0x80000000, 0xFFFFFFFF};
/// Those that PTX allows for a field.
const Values field_counts(counts.begin(), counts.begin() + 14);

bool bit(Bits x, Bits index) { return index < 64 && (x >> index & 1) != 0; }

Bits from_bits(const std::function<bool(Bits)>& bit_at) {
  Bits result = 0;
  for (Bits i = 0; i < 64; ++i) result |= bit_at(i) ? Bits{1} << i : 0;
  return result;
}

TEST_CASE("logic works on words and on predicates") {
  for (const int bits : {1, 16, 32, 64}) {
    const std::string type = bits == 1 ? "pred" : fmt::format("b{}", bits);
    const std::string widths(3, bits == 1 ? 'p' : width_letter(bits));
    const Values values = bits == 1 ? Values{0, 1} : integer_values(bits);
    const Cases cases = combinations(values, values);
    check_form({"and." + type, widths}, cases, [](const Operands& x) { return x.a & x.b; });
    check_form({"or." + type, widths}, cases, [](const Operands& x) { return x.a | x.b; });
    check_form({"xor." + type, widths}, cases, [](const Operands& x) { return x.a ^ x.b; });
    check_form({"not." + type, widths.substr(1)}, cases, [](const Operands& x) { return ~x.a; });
    check_form({"mov." + type, widths.substr(1)}, cases, [](const Operands& x) { return x.a; });
  }
}

TEST_CASE("lop3 computes the function whose value for 0xF0, 0xCC and 0xAA it is given") {
  using Function = Bits (*)(Bits, Bits, Bits);
  const Values values = integer_values(32);
  for (const Function function : std::initializer_list<Function>{
           [](Bits a, Bits b, Bits c) { return (a & b) | c; }, [](Bits a, Bits b, Bits c) { return (a & ~b) ^ c; },
           [](Bits a, Bits b, Bits c) { return ~a | (b & ~c); }}) {
    check_form({fmt::format("lop3.b32 d, a, b, c, {};", function(0xF0, 0xCC, 0xAA) & 0xFF), "rrrr"},
               combinations(values, values, values), [&](const Operands& x) { return function(x.a, x.b, x.c); });
  }
}

TEST_CASE("shifts take any count") {
  for (const Integer& type : integers_from(16)) {
    const std::string widths = std::string(2, width_letter(type.bits)) + 'r';
    const Cases cases = combinations(integer_values(type.bits), counts);
    const auto right = [&](const Operands& x) { return static_cast<Bits>(type.value(x.a) >> std::min<Bits>(x.b, 99)); };
    check_form({fmt::format("shr.{}", type.name), widths}, cases, right);
    if (type.is_signed()) continue;
    check_form({fmt::format("shr.b{}", type.bits), widths}, cases, right);
    check_form({fmt::format("shl.b{}", type.bits), widths}, cases,
               [](const Operands& x) { return x.b < 64 ? x.a << x.b : 0; });
  }
  const Cases cases = combinations(integer_values(32), integer_values(32), counts);
  for (const std::string mode : {"clamp", "wrap"}) {
    const auto count = [&](Bits n) { return mode == "wrap" ? n % 32 : std::min<Bits>(n, 32); };
    check_form({"shf.l." + mode + ".b32", "rrrr"}, cases,
               [&](const Operands& x) { return (x.b << 32 | x.a) << count(x.c) >> 32; });
    check_form({"shf.r." + mode + ".b32", "rrrr"}, cases,
               [&](const Operands& x) { return (x.b << 32 | x.a) >> count(x.c); });
    check_form({"bmsk." + mode + ".b32", "rrr"}, combinations(counts, counts),
               [&](const Operands& x) { return ((Bits{1} << count(x.b)) - 1) << count(x.a); });
    for (const Integer& type : {s32, u32}) {
      check_form({fmt::format("szext.{}.{}", mode, type.name), "rrr"}, combinations(integer_values(32), counts),
                 [&](const Operands& x) {
                   const auto bits = static_cast<int>(count(x.b));
                   return bits == 0 ? 0 : static_cast<Bits>(Integer{type.name, bits}.value(x.a));
                 });
    }
  }
}

TEST_CASE("fields are extracted and inserted, also past the end of the word") {
  for (const Integer& type : integers_from(32)) {
    const char word = width_letter(type.bits);
    const Bits last = type.bits - 1;
    const Values values = integer_values(type.bits);
    check_form({fmt::format("bfe.{}", type.name), {word, word, 'r', 'r'}},
               combinations(values, field_counts, field_counts), [&](const Operands& x) {
                 const bool sign = type.is_signed() && x.c != 0 && bit(x.a, std::min(x.b + x.c - 1, last));
                 return from_bits([&](Bits i) { return i < x.c && x.b + i <= last ? bit(x.a, x.b + i) : sign; });
               });
    if (type.is_signed()) continue;
    check_form({fmt::format("bfi.b{}", type.bits), {word, word, word, 'r', 'r'}},
               combinations(values, {0, values.back()}, field_counts, field_counts), [&](const Operands& x) {
                 return from_bits([&](Bits i) { return i >= x.c && i < x.c + x.e ? bit(x.a, i - x.c) : bit(x.b, i); });
               });
  }
}

TEST_CASE("bits are counted, found and reversed") {
  for (const Integer& type : integers_from(32)) {
    const int bits = type.bits;
    const std::string widths{'r', width_letter(bits)};
    const Cases cases = combinations(integer_values(bits));
    const auto length = [&](Bits x) -> Bits { return std::bit_width(type.value(x) < 0 ? low_bits(~x, bits) : x); };
    check_form({fmt::format("bfind.{}", type.name), widths}, cases, [&](const Operands& x) { return length(x.a) - 1; });
    check_form({fmt::format("bfind.shiftamt.{}", type.name), widths}, cases,
               [&](const Operands& x) { return length(x.a) == 0 ? ~Bits{0} : bits - length(x.a); });
    if (type.is_signed()) continue;
    check_form({fmt::format("popc.b{}", bits), widths}, cases, [](const Operands& x) { return std::popcount(x.a); });
    check_form({fmt::format("clz.b{}", bits), widths}, cases, [&](const Operands& x) { return bits - length(x.a); });
    check_form({fmt::format("brev.b{}", bits), std::string(2, widths[1])}, cases,
               [&](const Operands& x) { return from_bits([&](Bits i) { return bit(x.a, bits - 1 - i); }); });
  }
}

TEST_CASE("fns gives the manual's examples, and the place of each set bit") {
  const Bits minus_one = 0xFFFFFFFF;
  CHECK(run_snippet({"fns.b32", "rrrr"}, {{0xAAAAAAAA, 3, 1},
                                          {0xAAAAAAAA, 3, minus_one},
                                          {0xAAAAAAAA, 2, 1},
                                          {0xAAAAAAAA, 2, minus_one},
                                          {0xAAAAAAAA, 3, 0},
                                          {0xAAAAAAAA, 2, 0}}) == Values{3, 3, 3, 1, 3, minus_one});
  check_form({"fns.b32 d, a, 0, b;", "rrr"}, combinations(integer_values(32), {1, 2, 9, 32, 33}), [&](Operands x) {
    for (; x.b > 1; --x.b) x.a &= x.a - 1;
    return x.a == 0 ? minus_one : std::countr_zero(x.a);
  });
}

TEST_CASE("prmt picks bytes, or their signs") {
  check_form({"prmt.b32", "rrrr"}, combinations({0x83027F80}, {0x47F60594}, every_half()), [](const Operands& x) {
    const auto bytes = std::bit_cast<std::array<std::int8_t, 8>>(x.b << 32 | x.a);
    Bits result = 0;
    for (int i = 0; i < 4; ++i) {
      const Bits selector = x.c >> 4 * i & 15;
      result |= low_bits(selector < 8 ? bytes[selector] : bytes[selector - 8] >> 7, 8) << 8 * i;
    }
    return result;
  });
}

TEST_CASE("mov packs and unpacks, with the first part lowest") {
  const Cases cases = combinations(integer_values(64));
  const auto check = [&](const char* code, int bits, int turn) {
    check_form({code, std::string(2, width_letter(bits))}, cases,
               [&](const Operands& x) { return low_bits(x.a, bits) >> turn | x.a << (bits - turn); });
  };
  check("mov.b32 {h0, h1}, a; mov.b32 d, {h1, h0};", 32, 16);
  check("mov.b64 {r0, r1}, a; mov.b64 d, {r1, r0};", 64, 32);
  check("mov.b64 {h0, h1, h2, h3}, a; mov.b64 d, {h1, h2, h3, h0};", 64, 16);
  check("mov.b32 {_, h1}, a; mov.b32 {h0, _}, a; mov.b32 d, {h1, h0};", 32, 16);
  CHECK(run_snippet({".reg .b8 y<4>; mov.b32 {y0, y1, y2, y3}, a; mov.b32 d, {y1, y2, y3, y0};", "rr"},
                    {{0x81828384}}) == Values{0x84818283});
  check_form({"mov.b32 d, {a, b};", "rhh"}, combinations(integer_values(16), integer_values(16)),
             [](const Operands& x) { return x.a + x.b * 65536; });
}

}  // namespace
}  // namespace attnparity::testing
