#include "backends/simt/tensor_core.hpp"

// clang-format off
#include "framework/base/linalg/simd_targets.hpp"
#include <hwy/targets.h>
// clang-format on

#include <algorithm>
#include <bit>
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/generators/catch_generators_range.hpp>
#include <cmath>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <map>
#include <string>
#include <vector>

#include "framework/base/core/error.hpp"
#include "framework/base/core/random.hpp"
#include "framework/base/numeric/rounding.hpp"

namespace attnparity::simt {
namespace {

using enum TensorCore;
using enum OperandType;
using enum MmaInstruction;

std::uint32_t bits(float x) { return std::bit_cast<std::uint32_t>(x); }

std::uint16_t encode(OperandType type, double x) { return type == bf16 ? encode_bf16(x) : encode_fp16(x); }

float decode(OperandType type, std::uint16_t x) {
  return static_cast<float>(type == bf16 ? decode_bf16(x) : decode_fp16(x));
}

/// fp32 words, written in the given base.
std::vector<float> read_words(const std::filesystem::path& path, int base) {
  std::ifstream file(path);
  if (!file) FAIL("cannot read " << path);
  std::vector<float> words;
  for (std::string word; file >> word;) {
    words.push_back(std::bit_cast<float>(static_cast<std::uint32_t>(std::stoul(word, nullptr, base))));
  }
  return words;
}

/// A folder of results from a real GPU. Case i is d[i] = c[i] + a[i].b[i].
struct Recording {
  std::string gpu;
  std::string type_name;
  TensorCore core;
  OperandType type;
  std::size_t depth;
  std::size_t least_cases;
  MmaInstruction instruction = mma_sync;
};

std::vector<Recording> recordings() {
  return {{"A100", "bf16", a100, bf16, 8, 5000},         {"A100", "fp16", a100, fp16, 8, 5000},
          {"H100", "bf16", h100, bf16, 16, 5000},        {"H100", "fp16", h100, fp16, 16, 5000},
          {"B200", "bf16", b200, bf16, 16, 1000},        {"A100", "tf32", a100, tf32, 4, 1000},
          {"H100", "tf32", h100, tf32, 4, 1000},         {"Ada", "e4m3", ada, e4m3, 32, 1000},
          {"H100", "e4m3", h100, e4m3, 32, 1000, wgmma}, {"H100", "e5m2", h100, e5m2, 32, 1000, wgmma}};
}

struct RecordedCase {
  std::vector<float> a;
  std::vector<float> b;
  float c;
  float d;
};

std::vector<RecordedCase> read_cases(const Recording& recording) {
  const char* root = std::getenv("ATTNPARITY_TENSOR_CORE_VECTORS");
  if (root == nullptr || *root == 0) SKIP("ATTNPARITY_TENSOR_CORE_VECTORS is not set");
  const std::filesystem::path folder = std::filesystem::path(root) / recording.gpu / recording.type_name;
  const auto read = [&](const std::string& name, const std::string& format, int base) {
    return read_words(folder / (name + "_" + recording.gpu + "_" + format + ".txt"), base);
  };
  const std::vector<float> a = read("a", recording.type_name, 16);
  const std::vector<float> b = read("b", recording.type_name, 16);
  const std::vector<float> d = read("d", "fp32", 2);
  // wgmma was recorded with a zero accumulator, whatever its c file holds.
  const std::vector<float> c = recording.instruction == wgmma ? std::vector<float>(d.size()) : read("c", "fp32", 2);
  const std::size_t depth = recording.depth;
  REQUIRE(d.size() >= recording.least_cases);
  REQUIRE((a.size() == d.size() * depth && b.size() == a.size() && c.size() == d.size()));

  std::vector<RecordedCase> cases(d.size());
  for (std::size_t i = 0; i < d.size(); ++i) {
    const auto row = [&](const std::vector<float>& x) { return std::vector(&x[i * depth], &x[i * depth] + depth); };
    cases[i] = {row(a), row(b), c[i], d[i]};
  }
  return cases;
}

std::size_t count_matches(const TensorCoreModel& model, const std::vector<RecordedCase>& cases) {
  return std::ranges::count_if(
      cases, [&](const RecordedCase& x) { return bits(tensor_core_dot(model, x.a, x.b, x.c)) == bits(x.d); });
}

std::size_t count_simd_matches(const TensorCoreModel& model, OperandType type, const std::vector<RecordedCase>& cases) {
  std::size_t matches = 0;
  for (std::size_t i = 0; i < cases.size(); ++i) {
    const std::size_t row = i % mma_rows;
    TileProduct tile{.type = type, .columns = 1, .a = {}, .b = {}, .c = {}};
    for (std::size_t k = 0; k < cases[i].a.size(); ++k) {
      tile.a[k][row] = encode(type, cases[i].a[k]);
      tile.b[0][k] = encode(type, cases[i].b[k]);
    }
    tile.c[0][row] = cases[i].c;
    multiply_accumulate(model, tile);
    matches += bits(tile.c[0][row]) == bits(cases[i].d);
  }
  return matches;
}

TEST_CASE("the model gives every result recorded on a GPU") {
  const Recording recording = GENERATE(from_range(recordings()));
  CAPTURE(recording.gpu, recording.type_name);
  const std::vector<RecordedCase> cases = read_cases(recording);
  const TensorCoreModel model = model_of(recording.core, recording.type, recording.instruction);
  CHECK(count_matches(model, cases) == cases.size());
  if (recording.type == bf16 || recording.type == fp16) {
    CHECK(count_simd_matches(model, recording.type, cases) == cases.size());
  }
}

TEST_CASE("the recordings tell a wrong model apart") {
  const Recording recording = GENERATE(from_range(recordings()));
  CAPTURE(recording.gpu, recording.type_name);
  const std::vector<RecordedCase> cases = read_cases(recording);
  const TensorCoreModel model = model_of(recording.core, recording.type, recording.instruction);
  const auto matches_with = [&](int TensorCoreModel::* parameter, int change) {
    TensorCoreModel wrong = model;
    wrong.*parameter += change;
    return count_matches(wrong, cases);
  };
  CHECK(matches_with(&TensorCoreModel::fraction_bits, -1) < cases.size());
  CHECK(matches_with(&TensorCoreModel::fraction_bits, 1) < cases.size());
  CHECK(matches_with(&TensorCoreModel::sum_fraction_bits, -1) < cases.size());
  if (model.sum_fraction_bits < 23) CHECK(matches_with(&TensorCoreModel::sum_fraction_bits, 1) < cases.size());
}

float dot(const TensorCoreModel& model, const std::vector<float>& a, const std::vector<float>& b, float c) {
  return tensor_core_dot(model, a, b, c);
}

/// The sum of these products, each at its index, and of c. Each is split in two factors that e5m2 holds.
float sum_at(const TensorCoreModel& model, const std::map<std::size_t, float>& products, float c = 0) {
  std::vector<float> a(products.rbegin()->first + 1);
  std::vector<float> b(a.size());
  for (const auto& [k, product] : products) {
    a[k] = std::ldexp(1.0F, std::ilogb(product) / 2);
    b[k] = product / a[k];
  }
  return dot(model, a, b, c);
}

std::vector<TensorCoreModel> fp8_models(OperandType type) {
  return {model_of(ada, type), model_of(h100, type), model_of(h100, type, wgmma), model_of(b200, type),
          model_of(b200, type, tcgen05)};
}

TEST_CASE("with an fp16 accumulator, each step rounds to the nearest, once") {
  TensorCoreModel model = model_of(a100, fp16);
  model.sums_in_fp16 = true;
  CHECK(sum_at(model, {{0, 0x1p-11F}}, 1) == 1);
  CHECK(sum_at(model, {{0, 0x1p-11F}, {1, 0x1p-24F}}, 1) == 1 + 0x1p-10F);
  CHECK(sum_at(model, {{0, 0x1p-11F}, {8, 0x1p-11F}}, 1) == 1);
  CHECK(std::isinf(sum_at(model, {{0, 16}}, 65504)));
}

TEST_CASE("a step truncates its terms and its sum") {
  const std::vector<float> ones(4, 1);
  const std::vector<float> quarter_ulps(4, 0x1p-25F);
  const OperandType type = GENERATE(bf16, tf32);
  for (const TensorCore core : {h100, b200}) CHECK(dot(model_of(core, type), quarter_ulps, ones, 1) == 1 + 0x1p-23F);
  for (const TensorCore core : {a100, ada}) CHECK(dot(model_of(core, type), quarter_ulps, ones, 1) == 1);
  CHECK(dot(model_of(h100, type), {0x1.8p-24F}, {-1}, -1) == -1);
  CHECK(dot(model_of(h100, type), {0x1p100F}, {-0x1p100F}, 1) == -HUGE_VALF);
}

TEST_CASE("a step takes N products") {
  struct Row {
    TensorCoreModel model;
    std::size_t products;
  };
  const Row rows[] = {{model_of(a100, tf32), 4},         {model_of(ada, tf32), 4},           {model_of(h100, tf32), 8},
                      {model_of(b200, tf32), 8},         {model_of(a100, fp16), 8},          {model_of(ada, fp16), 8},
                      {model_of(h100, fp16), 16},        {model_of(b200, fp16), 16},         {model_of(ada, e5m2), 16},
                      {model_of(h100, e5m2, wgmma), 32}, {model_of(b200, e5m2, tcgen05), 32}};
  for (const auto& [model, products] : rows) {
    CAPTURE(products, model.fraction_bits);
    // Two large products cancel, and take a small one of their own step with them.
    CHECK(sum_at(model, {{0, 0x1p26F}, {1, -0x1p26F}, {products - 1, 1}}) == 0);
    CHECK(sum_at(model, {{0, 0x1p26F}, {1, -0x1p26F}, {products, 1}}) == 1);
  }
}

TEST_CASE("every model has one NaN and one zero, and keeps an infinity") {
  std::vector<TensorCoreModel> models = fp8_models(e5m2);
  for (const OperandType type : {bf16, fp16, tf32}) models.push_back(model_of(h100, type));
  const TensorCoreModel model = GENERATE_COPY(from_range(models));
  CAPTURE(model.products_per_step, model.fraction_bits, model.widens_to_fp16);
  CHECK(bits(dot(model, {-NAN}, {1}, 1)) == 0x7FFFFFFF);
  CHECK(bits(dot(model, {1}, {1}, -NAN)) == 0x7FFFFFFF);
  CHECK(bits(dot(model, {0}, {HUGE_VALF}, 1)) == 0x7FFFFFFF);
  CHECK(bits(dot(model, {1}, {HUGE_VALF}, -HUGE_VALF)) == 0x7FFFFFFF);
  CHECK(bits(dot(model, {1, 0, -1}, {HUGE_VALF, 0, HUGE_VALF}, 0)) == 0x7FFFFFFF);
  CHECK(dot(model, {-1, 1}, {HUGE_VALF, 1}, 1) == -HUGE_VALF);
  CHECK(bits(dot(model, {0}, {-1}, -0.0F)) == 0);
}

TEST_CASE("fp8's largest and least values multiply exactly") {
  const auto squares = [](const TensorCoreModel& model, std::size_t count, float x) {
    return dot(model, std::vector(count, x), std::vector(count, x), 0);
  };
  for (const TensorCoreModel& model : fp8_models(e4m3)) {
    CHECK(squares(model, 70, 448) == 70.0F * 448 * 448);
    CHECK(squares(model, 70, 0x1p-9F) == 70 * 0x1p-18F);
  }
  for (const TensorCoreModel& model : fp8_models(e5m2)) {
    CHECK(squares(model, 70, 57344) == 70.0F * 57344 * 57344);
    CHECK(squares(model, 70, 0x1p-16F) == 70 * 0x1p-32F);
  }
}

TEST_CASE("a subnormal operand keeps its type's least exponent") {
  // Each first product is 2^-1, at an exponent of 2 in e4m3 and of 1 in e5m2.
  const TensorCoreModel with_e4m3 = model_of(ada, e4m3);
  CHECK(dot(with_e4m3, {0x1p-9F}, {256}, 0x1.8p-11F) == 0.5F + 0x1p-11F);
  CHECK(dot(model_of(ada, e5m2), {0x1p-16F}, {0x1p15F}, 0x1.8p-12F) == 0.5F + 0x1p-12F);
  CHECK(dot(model_of(a100, tf32), {0x1p-136F}, {0x1p126F}, 0x1.8p-24F) == 0x1p-10F + 0x1p-24F);
  // Widened to fp16 it is normal, so the second product is 12 bits below E, not 15, whatever F is.
  TensorCoreModel widened = model_of(h100, e4m3);
  widened.fraction_bits = with_e4m3.fraction_bits;
  CHECK(dot(widened, {0x1p-9F, 0x1p-6F}, {256, 0x1p-7F}, 0) == 0.5F + 0x1p-13F);
  CHECK(dot(with_e4m3, {0x1p-9F, 0x1p-6F}, {256, 0x1p-7F}, 0) == 0.5F);
}

TEST_CASE("fp8 keeps 13 bits on Ada and in wgmma, and all of fp32's in tcgen05") {
  for (const TensorCoreModel& model : {model_of(ada, e5m2), model_of(h100, e5m2, wgmma)}) {
    CHECK(sum_at(model, {{0, 0x1p-13F}}, 1) == 1 + 0x1p-13F);
    CHECK(sum_at(model, {{0, 0x1p-14F}, {1, 0x1p-14F}}, 1) == 1);  // F cuts each term.
    CHECK(sum_at(model, {{0, 1}, {1, 0x1p-13F}}, 1) == 2);         // W cuts the sum, after its carry.
  }
  const TensorCoreModel wide = model_of(b200, e5m2, tcgen05);
  CHECK(sum_at(wide, {{0, 0x1.8p-24F}, {1, 0x1p-25F}}, 1) == 1 + 0x1p-23F);
  CHECK(sum_at(wide, {{0, 0x1.Cp-24F}, {1, 0x1p-26F}}, 1) == 1);
}

TEST_CASE("fp8 mma.sync on an H100 or a B200 takes alternate pairs, and adds the accumulator last") {
  const TensorCoreModel model = model_of(GENERATE(h100, b200), e5m2);
  for (std::size_t k = 2; k < 40; ++k) {
    CAPTURE(k);
    const bool in_first_step = k < 32 && k % 4 < 2;
    CHECK(sum_at(model, {{0, 0x1p26F}, {1, -0x1p26F}, {k, 1}}) == (in_first_step ? 0 : 1));
  }
  CHECK(sum_at(model, {{0, 1}, {2, 0x1p26F}, {3, -0x1p26F}}) == 0);  // The second step takes the first's sum.
  CHECK(sum_at(model, {{0, 0x1p26F}, {1, -0x1p26F}}, 1) == 1);
  CHECK(sum_at(model, {{0, 0x1.8p-24F}}, 1) == 1 + 0x1p-23F);  // To nearest.
  CHECK(sum_at(model, {{0, 1}, {2, 0x1.8p-24F}}) == 1);        // Toward zero.
}

TEST_CASE("a dot product may be empty, but its operands must match and its GPU must exist") {
  CHECK(dot(model_of(ada, e4m3), {}, {}, 0.1F) == 0.1F);
  CHECK_THROWS_AS(dot(model_of(ada, e4m3), {1, 1}, {1}, 0), InputError);
  CHECK_THROWS_AS(model_of(a100, e4m3), InputError);
  CHECK_THROWS_AS(model_of(b200, bf16, wgmma), InputError);
  CHECK_THROWS_AS(model_of(h100, bf16, tcgen05), InputError);
}

enum class Values { ordinary, tiny, huge, any_bits, largest_significands };

/// A quarter of the operands are zero, except among the largest significands, whose sum must near 2^31 units.
TileProduct random_tile(OperandType type, Values values, const Random& random) {
  Index draws = 0;
  const int exponent = values == Values::tiny ? -1 : (values == Values::huge ? 1 : 0);
  const int operand_exponent = exponent * (type == bf16 ? 48 + random.below(draws++, 24) : 14);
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
  float a[mma_depth];
  float b[mma_depth];
  for (int k = 0; k < mma_depth; ++k) {
    a[k] = decode(tile.type, tile.a[k][row]);
    b[k] = decode(tile.type, tile.b[column][k]);
  }
  return tensor_core_dot(model, a, b, tile.c[column][row]);
}

TEST_CASE("every SIMD target gives the scalar model's bits") {
  const OperandType type = GENERATE(bf16, fp16);
  TensorCoreModel model = model_of(GENERATE(a100, h100), type);
  model.sums_in_fp16 = GENERATE(false, true) && type == fp16;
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
