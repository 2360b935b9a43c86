// The bits of mma against the scalar model. nvcc/matrices_test.cu has the layouts, from CuTe.

#include <fmt/format.h>

#include <catch2/catch_test_macros.hpp>
#include <cmath>
#include <random>

#include "backends/simt/tensor_core.hpp"
#include "tests/backends/ptx/numbers.hpp"

namespace attnparity::testing {
namespace {

/// Warps take turns: numbers near 1, whose sums cancel; small ones; any finite ones; and edges.
Bits random_number(const Float& type, std::size_t warp, std::mt19937_64& random) {
  const Bits sign = random() % 2 << (type.bits() - 1);
  const Bits binade = Bits{1} << type.fraction_bits;
  if (warp % 4 == 0) return sign | (type.rounded(0.125) + random() % (6 * binade));
  if (warp % 4 == 1) return sign | random() % (random() % 2 == 0 ? 2 * binade : type.rounded(0x1p-8));
  if (warp % 4 == 2 || random() % 16 != 0) return sign | (warp % 8 == 7 ? 0 : random() % type.rounded(INFINITY));
  return type.values(0)[random() % 26];
}

/// `a`, `b` and `c` hold each lane's two registers of A (twice), of B, and of C (twice).
Cases random_fragments(const Float& type) {
  std::mt19937_64 random(type.bits());
  Cases cases(std::size_t{32} * 128);
  for (std::size_t i = 0; i < cases.size(); ++i) {
    const auto draw = [&](const Float& of) {
      Bits bits = 0;
      for (int at = 0; at < 64; at += of.bits()) bits |= random_number(of, i / 32, random) << at;
      return bits;
    };
    cases[i] = {draw(type), draw(type), draw(f32)};
  }
  return cases;
}

/// Row `line` of A, or that column of B.
std::vector<float> line_of(std::span<const Operands> warp, Bits Operands::* matrix, std::size_t line, const Float& type,
                           int words) {
  std::vector<float> values;
  for (int word = 0; word < words; ++word) {
    for (const Operands& lane : warp.subspan(4 * line, 4)) {
      const Bits bits = lane.*matrix >> 32 * word;
      values.push_back(static_cast<float>(type.value(type.name == "tf32" ? bits >> 13 : bits)));
      if (type.bits() == 16) values.push_back(static_cast<float>(type.value(bits >> 16)));
    }
  }
  return values;
}

void check_product(simt::TensorCore core, simt::OperandType operand, const Float& type, int words) {
  const std::string code = fmt::format(
      "{{ .reg .b32 a<2>, b<2>; mov.b64 {{a0, a1}}, a; mov.b64 {{b0, b1}}, b; mov.b64 {{r0, r1}}, c; mov.b64 {{r2, "
      "r3}}, c;"
      "mma.sync.aligned.m16n8k{0}.row.col.f32.{1}.{1}.f32 {{r0, r1, r2, r3}}, {2}, {{r0, r1, r2, r3}};"
      "mov.b64 d, {{r0, r3}}; }}",
      words * (type.bits() == 16 ? 8 : 4), type.name, words == 1 ? "{a0, a0}, {b0}" : "{a0, a0, a1, a1}, {b0, b1}");
  const Cases cases = random_fragments(type.bits() == 16 ? type : f32);
  const Values results = run_snippet({code, "llll"}, cases, {}, {.tensor_core = core});
  int wrong = 0;
  for (std::size_t i = 0; i < cases.size(); ++i) {
    const auto warp = std::span(cases).subspan(i / 32 * 32, 32);
    for (const int side : {0, 1}) {
      const float sum =
          simt::tensor_core_dot(simt::model_of(core, operand), line_of(warp, &Operands::a, i % 32 / 4, type, words),
                                line_of(warp, &Operands::b, i % 4 * 2 + side, type, words),
                                static_cast<float>(f32.value(cases[i].c >> 32 * side)));
      wrong += f32.rounded(sum) == low_bits(results[i] >> 32 * side, 32) ? 0 : 1;
    }
  }
  CAPTURE(code, core);
  CHECK(wrong == 0);
}

TEST_CASE("mma gives the bits of the scalar model, for every type, depth and core") {
  for (const simt::TensorCore core : {simt::TensorCore::a100, simt::TensorCore::h100}) {
    for (const int words : {1, 2}) {
      check_product(core, simt::OperandType::fp16, f16, words);
      check_product(core, simt::OperandType::bf16, bf16, words);
      check_product(core, simt::OperandType::tf32, tf32, words);
    }
  }
}

TEST_CASE("sums of bytes wrap, or saturate") {
  const auto sum = [](std::string_view modifier, Bits byte, Bits start) {
    const std::string code = fmt::format(
        "mma.sync.aligned.m16n8k16.row.col{}.s32.s8.u8.s32 {{d, r1, r2, r3}}, {{a, a}}, {{b}}, {{c, c, c, c}};",
        modifier);
    return run_snippet({code, "rrrr"}, Cases(64, {byte * 0x01010101, 0xFFFFFFFF, start}))[0];
  };
  CHECK(sum("", 1, 0x7FFFFFFF) == 0x7FFFFFFFU + 16 * 255);
  CHECK(sum(".satfinite", 1, 0x7FFFFFF0) == 0x7FFFFFFF);
  CHECK(sum(".satfinite", 0xFF, 0x80000010) == 0x80000000);
}

}  // namespace
}  // namespace attnparity::testing
