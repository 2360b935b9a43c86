#include "backends/simt/tensor_core.hpp"

#include <hwy/targets.h>

#include <algorithm>
#include <bit>
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <cmath>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string>
#include <vector>

#include "framework/base/core/random.hpp"
#include "framework/base/numeric/rounding.hpp"

namespace attnparity::simt {
namespace {

std::uint32_t bits(float x) { return std::bit_cast<std::uint32_t>(x); }

std::uint16_t encode(OperandType type, double x) { return type == OperandType::bf16 ? encode_bf16(x) : encode_fp16(x); }

float decode(OperandType type, std::uint16_t x) {
  return static_cast<float>(type == OperandType::bf16 ? decode_bf16(x) : decode_fp16(x));
}

/// fp32 words, written in the given base.
std::vector<float> read_words(const std::filesystem::path& path, int base) {
  std::ifstream file(path);
  std::vector<float> words;
  for (std::string word; file >> word;) {
    words.push_back(std::bit_cast<float>(static_cast<std::uint32_t>(std::stoul(word, nullptr, base))));
  }
  return words;
}

TEST_CASE("the model gives every result recorded on an A100 and an H100") {
  const char* root = std::getenv("ATTNPARITY_TENSOR_CORE_VECTORS");
  if (root == nullptr || *root == 0) SKIP("ATTNPARITY_TENSOR_CORE_VECTORS is not set");
  const std::string gpu = GENERATE("A100", "H100");
  const std::string type_name = GENERATE("bf16", "fp16");
  CAPTURE(gpu, type_name);
  const auto read = [&](const std::string& name, const std::string& format, int base) {
    return read_words(std::filesystem::path(root) / gpu / type_name / (name + "_" + gpu + "_" + format + ".txt"), base);
  };
  const std::vector<float> a = read("a", type_name, 16);
  const std::vector<float> b = read("b", type_name, 16);
  const std::vector<float> c = read("c", "fp32", 2);
  const std::vector<float> d = read("d", "fp32", 2);
  const TensorCoreModel model = model_of(gpu == "A100" ? TensorCore::a100 : TensorCore::h100);
  const TensorCoreModel other_model = model_of(gpu == "A100" ? TensorCore::h100 : TensorCore::a100);
  const OperandType type = type_name == "bf16" ? OperandType::bf16 : OperandType::fp16;
  const std::size_t depth = model.products_per_step;
  constexpr std::size_t cases = 5000;
  REQUIRE((a.size() == cases * depth && b.size() == a.size() && c.size() == cases && d.size() == cases));

  const auto vectorised = [&](const TensorCoreModel& chosen, std::size_t i) {
    TileProduct tile{.type = type, .columns = 1, .a = {}, .b = {}, .c = {}};
    for (std::size_t k = 0; k < depth; ++k) {
      tile.a[k][i % mma_rows] = encode(type, a[i * depth + k]);
      tile.b[0][k] = encode(type, b[i * depth + k]);
    }
    tile.c[0][i % mma_rows] = c[i];
    multiply_accumulate(chosen, tile);
    return tile.c[0][i % mma_rows];
  };
  std::size_t scalar_matches = 0;
  std::size_t vector_matches = 0;
  std::size_t other_model_matches = 0;
  for (std::size_t i = 0; i < cases; ++i) {
    const float scalar = tensor_core_step(model, type, {&a[i * depth], depth}, {&b[i * depth], depth}, c[i]);
    scalar_matches += bits(scalar) == bits(d[i]);
    vector_matches += bits(vectorised(model, i)) == bits(d[i]);
    other_model_matches += bits(vectorised(other_model, i)) == bits(d[i]);
  }
  CHECK(scalar_matches == cases);
  CHECK(vector_matches == cases);
  CHECK(other_model_matches < cases);
}

TEST_CASE("a step truncates, and has one NaN and one zero") {
  const auto step = [](TensorCore core, const std::vector<float>& a, const std::vector<float>& b, float c) {
    return tensor_core_step(model_of(core), OperandType::bf16, a, b, c);
  };
  const std::vector<float> ones(4, 1);
  const std::vector<float> quarter_ulps(4, 0x1p-25F);
  CHECK(step(TensorCore::h100, quarter_ulps, ones, 1) == 1 + 0x1p-23F);
  CHECK(step(TensorCore::a100, quarter_ulps, ones, 1) == 1);
  CHECK(step(TensorCore::h100, {0x1.8p-24F}, {-1}, -1) == -1);
  CHECK(bits(step(TensorCore::h100, {0}, {HUGE_VALF}, 1)) == 0x7FFFFFFF);
  CHECK(bits(step(TensorCore::h100, {1}, {HUGE_VALF}, -HUGE_VALF)) == 0x7FFFFFFF);
  CHECK(step(TensorCore::h100, {0x1p100F}, {-0x1p100F}, 1) == -HUGE_VALF);
  CHECK(bits(step(TensorCore::h100, {0}, {-1}, -0.0F)) == 0);
}

enum class Values { ordinary, tiny, huge, any_bits, largest_significands };

/// A quarter of the operands are zero, except among the largest significands, whose sum must near 2^31 units.
TileProduct random_tile(OperandType type, Values values, const Random& random) {
  Index draws = 0;
  const int exponent = values == Values::tiny ? -1 : (values == Values::huge ? 1 : 0);
  const int operand_exponent = exponent * (type == OperandType::bf16 ? 48 + random.below(draws++, 24) : 14);
  const auto operand = [&]() -> std::uint16_t {
    if (values == Values::largest_significands) return encode(type, 2) - 1 - random.below(draws++, 8);
    if (random.below(draws++, 4) == 0) return 0;
    if (values == Values::any_bits) return random.bits(draws++);
    return encode(type, std::ldexp(random.normal(draws++), operand_exponent));
  };
  const auto accumulator = [&]() -> float {
    if (values == Values::any_bits) return std::bit_cast<float>(static_cast<std::uint32_t>(random.bits(draws++)));
    if (random.below(draws++, 4) == 0) return 0;
    return std::ldexp(static_cast<float>(random.normal(draws++)), 2 * operand_exponent);
  };
  TileProduct tile{.type = type, .columns = 8, .a = {}, .b = {}, .c = {}};
  for (auto& column : tile.a) std::ranges::generate(column, operand);
  for (int column = 0; column < tile.columns; ++column) {
    std::ranges::generate(tile.b[column], operand);
    std::ranges::generate(tile.c[column], accumulator);
  }
  return tile;
}

float scalar_result(const TensorCoreModel& model, const TileProduct& tile, int row, int column) {
  float c = tile.c[column][row];
  for (int first = 0; first < mma_depth; first += model.products_per_step) {
    float a[mma_depth];
    float b[mma_depth];
    const std::size_t depth = model.products_per_step;
    for (std::size_t k = 0; k < depth; ++k) {
      a[k] = decode(tile.type, tile.a[first + k][row]);
      b[k] = decode(tile.type, tile.b[column][first + k]);
    }
    c = tensor_core_step(model, tile.type, {a, depth}, {b, depth}, c);
  }
  return c;
}

TEST_CASE("every SIMD target gives the scalar model's bits") {
  const TensorCoreModel model = model_of(GENERATE(TensorCore::a100, TensorCore::h100));
  const OperandType type = GENERATE(OperandType::bf16, OperandType::fp16);
  const Values values =
      GENERATE(Values::ordinary, Values::tiny, Values::huge, Values::any_bits, Values::largest_significands);
  CAPTURE(model.products_per_step, type, values);
  const std::vector<std::int64_t> targets = hwy::SupportedAndGeneratedTargets();
  Index differing = 0;
  for (std::uint64_t seed = 0; seed < 24; ++seed) {
    const TileProduct input = random_tile(type, values, Random(seed));
    std::vector<TileProduct> results(targets.size(), input);
    for (std::size_t i = 0; i < targets.size(); ++i) {
      hwy::SetSupportedTargetsForTest(targets[i]);
      multiply_accumulate(model, results[i]);
    }
    hwy::SetSupportedTargetsForTest(0);
    for (int i = 0; i < input.columns * mma_rows; ++i) {
      const float expected = scalar_result(model, input, i % mma_rows, i / mma_rows);
      for (const TileProduct& result : results)
        differing += bits(result.c[i / mma_rows][i % mma_rows]) != bits(expected);
    }
  }
  CHECK(differing == 0);
}

}  // namespace
}  // namespace attnparity::simt
