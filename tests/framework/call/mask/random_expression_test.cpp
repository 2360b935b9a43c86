// Seeded property tests of the three ways in which an expression is evaluated.
#include <fmt/format.h>

#include <cmath>
#include <optional>

#include "framework/base/core/error.hpp"
#include "framework/base/numeric/rounding.hpp"
#include "framework/call/expression/compile.hpp"
#include "tests/framework/call/mask/helpers.hpp"

namespace attnparity::testing {
namespace {

using expression::Program;

const MaskShape shape{2, 3, 200, 200};

const std::map<std::string, Tensor> named_tensors{
    {"doc", random_labels(DType::i32, {2, 200}, Random(1), -3, 9, 37)},
    {"small", random_labels(DType::i8, {200}, Random(2), -20, 20)},
    {"keep", random_labels(DType::boolean, {200, 200}, Random(3), 0, 1, 900)},
    {"score", random_labels(DType::bf16, {200}, Random(4), -50, 50, 5)},
    {"odd", tensor_of(DType::fp32, {3}, {1.5, std::nan(""), -2})},
    {"huge", tensor_of(DType::fp16, {3}, {-infinity, 0, infinity})},
};

class Draws {
 public:
  explicit Draws(Index seed) : random_(seed) {}

  Index below(Index bound) { return random_.below(counter_++, bound); }
  std::string_view one_of(std::initializer_list<std::string_view> options) {
    return options.begin()[below(std::ssize(options))];
  }

  /// Replaces each B, I and N in `pattern` with a boolean, an integer and any number.
  std::string expand(std::string_view pattern, int depth) {
    std::string text;
    for (const char letter : pattern) {
      const bool leaf = depth <= 0 || below(5) == 0;
      if (letter == 'B') {
        text += fmt::format("({})", expand(boolean(leaf), depth - 1));
      } else if (letter == 'I' || letter == 'N') {
        text += fmt::format("({})", expand(letter == 'I' || below(3) > 0 ? integer(leaf) : real(leaf), depth - 1));
      } else {
        text += letter;
      }
    }
    return text;
  }

  MaskRegion region() {
    const Index q_begin = below(190);
    const Index kv_begin = below(2) == 0 ? below(120) : std::min<Index>(q_begin, 120);
    return {
        below(2), below(3), q_begin, q_begin + 1 + below(10), kv_begin, kv_begin + 1 + below(below(4) == 0 ? 80 : 6)};
  }

 private:
  std::string_view boolean(bool leaf) {
    if (leaf) return one_of({"N < N", "N >= N", "N == N", "I <= I", "keep[q_idx, kv_idx]"});
    return one_of({"B & B", "B | B", "B ^ B", "~B", "N > N", "N <= N", "N != N", "I == I", "I < 0", "N < 1"});
  }
  std::string_view integer(bool leaf) {
    if (leaf) {
      return one_of({"q_idx", "kv_idx", "q_idx - kv_idx", "kv_idx - 60", "b", "h", "0", "2", "-3", "7", "64",
                     "doc[b, q_idx]", "doc[b, kv_idx]", "small[kv_idx]"});
    }
    return one_of({"I + I",    "I - I",    "I * I",  "I // I",    "I % I",     "I % 16",         "I // -5",
                   "I & I",    "I | I",    "I ^ I",  "~I",        "I ** 2",    "I ** 3",         "I ** (kv_idx % 4)",
                   "I << I",   "I >> h",   "abs(I)", "min(I, I)", "max(I, I)", "where(B, I, I)", "doc[b, I]",
                   "small[I]", "B.long()", "N.int()"});
  }
  std::string_view real(bool leaf) {
    if (leaf)
      return one_of({"0.1", "-2.5", "score[q_idx]", "score[kv_idx]", "odd[kv_idx % 3]", "huge[kv_idx // 8 % 3]"});
    return one_of({"N + N", "N - N", "N * N", "N / N", "N // 1.5", "N % 2.5", "N ** 0.5", "abs(N)", "min(N, N)",
                   "max(N, N)", "where(B, N, N)"});
  }

  Random random_;
  Index counter_ = 0;
};

/// Nothing if `work` throws InputError.
template <class Work>
auto unless_refused(Work work) -> std::optional<decltype(work())> {
  try {
    return work();
  } catch (const InputError&) {
    return std::nullopt;
  }
}

TileBits pair_by_pair(const Program& program, const MaskRegion& region) {
  TileBits bits;
  for (Index i = 0; i < region.queries(); ++i) {
    for (Index j = 0; j < region.keys(); ++j) {
      if (evaluate_pair(program, region.b, region.h, region.q_begin + i, region.kv_begin + j)) bits.set(i, j);
    }
  }
  return bits;
}

enum Finding : std::uint8_t { fault, settled, unsettled };

Finding check_region(const Program& program, const MaskRegion& region) {
  CAPTURE(region.b, region.h, region.q_begin, region.q_end, region.kv_begin, region.kv_end);
  const auto expected = unless_refused([&] { return pair_by_pair(program, region); });
  const std::optional<Coverage> proved = analyse_region(program, region);
  TileBits bits;
  if (!expected) {
    REQUIRE(!proved);
    REQUIRE_THROWS_AS(evaluate_tile(program, region, bits), InputError);
    return fault;
  }
  evaluate_tile(program, region, bits);
  REQUIRE((bits.rows == expected->rows));
  if (proved.value_or(Coverage::partial) == Coverage::partial) return unsettled;
  REQUIRE(expected->count() == (proved == Coverage::full ? region.queries() * region.keys() : 0));
  return settled;
}

TEST_CASE("bounds, tiles and pairs agree on random expressions, and on their faults") {
  std::array<int, 3> findings{};
  for (Index seed = 0; seed < 2000; ++seed) {
    Draws draws(seed);
    const std::string source = draws.expand("B", 1 + seed % 3);
    CAPTURE(seed, source);
    const auto program = unless_refused(
        [&] { return compile(expression::Purpose::mask, expression::parse(source), shape, named_tensors); });
    for (int trial = 0; program && trial < 10; ++trial) ++findings[check_region(*program, draws.region())];
  }
  for (const int count : findings) CHECK(count > 500);
}

TEST_CASE("an expression with a slip of the keyboard compiles or is refused, and nothing else") {
  int refused = 0;
  for (Index seed = 0; seed < 2000; ++seed) {
    Draws draws(seed);
    std::string source = draws.expand("B", 2);
    const Index at = draws.below(std::ssize(source));
    const Index dropped = draws.below(3);
    source.replace(at, dropped,
                   draws.one_of({"", "(", ")", "[", "]", ",", ".", "-", "&", "<", "\n", "\\", "e", "9", "torch."}));
    CAPTURE(seed, source);
    const auto program = unless_refused(
        [&] { return compile(expression::Purpose::mask, expression::parse(source), shape, named_tensors); });
    if (program) check_region(*program, draws.region());
    refused += program ? 0 : 1;
  }
  CHECK((refused > 1000 && refused < 1950));
}

}  // namespace
}  // namespace attnparity::testing
